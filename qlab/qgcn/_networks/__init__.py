"""The graph networks with their hand-written gradients, and the training loop."""
