"""Public data sets, readers for users' files, and a CSV writer that escapes formulas.

A file is read in four steps: parsing, table cleanup, column roles, and a read summary.
"""

from qlab.data._export import write_csv
from qlab.data._matrix import read_matrix
from qlab.data._registry import fetch, get_credit, load_or_example
from qlab.data._table import ReadOptions
from qlab.data._texts import read_documents

__all__ = [
    "ReadOptions",
    "fetch",
    "get_credit",
    "load_or_example",
    "read_documents",
    "read_matrix",
    "write_csv",
]
