"""Compiled float32 kernels: sparse products, dropout and the optimizer's step."""
