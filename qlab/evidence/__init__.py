"""Comparisons and analyses, with the sentences and plots that report them."""

lazy from qlab._utils.formatting import format_by_key, format_range, join_words
lazy from qlab.evidence import measures, plots, sentences
lazy from qlab.evidence._analysis import Analysis
lazy from qlab.evidence._comparison import Comparison, stack_tables

__all__ = [
    "Analysis",
    "Comparison",
    "format_by_key",
    "format_range",
    "join_words",
    "measures",
    "plots",
    "sentences",
    "stack_tables",
]
