"""Utilities for all layers: errors, files, threads, progress, formatting and truncated SVD."""
