"""Parameter sweeps: a function and a grid in, a tidy DataFrame out."""
