"""What belongs to one paper alone: its published figures, its plots and its slow loops.

The experiments themselves are in the notebooks.
"""

from qlab._utils.errors import check_choice, check_integer
from qlab._utils.svd import compute_right_singular_vectors

__all__ = [
    "check_choice",
    "check_integer",
    "compute_right_singular_vectors",
]
