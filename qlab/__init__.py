"""A workbench for quantum-like data analysis. Submodules are imported on first use."""

from qlab._utils.caches import configure_numba_cache
from qlab._utils.errors import DataUnavailableError, QlabError
lazy from qlab import (
    claims,
    data,
    evidence,
    graphs,
    hsm,
    lsa,
    qgcn,
    qsvd,
    report,
    stats,
    style,
    wave,
    widgets,
)
lazy from qlab._sweep.run import SweepWarning, sweep
lazy from qlab.analysis import (
    analyze_documents,
    analyze_graph,
    analyze_graph_collection,
    analyze_matrix,
    analyze_tables,
    analyze_texts,
)
lazy from qlab.evidence import Analysis, Comparison

__version__ = "0.3.0"
__all__ = [
    "Analysis",
    "Comparison",
    "DataUnavailableError",
    "QlabError",
    "SweepWarning",
    "analyze_documents",
    "analyze_graph",
    "analyze_graph_collection",
    "analyze_matrix",
    "analyze_tables",
    "analyze_texts",
    "claims",
    "data",
    "evidence",
    "graphs",
    "hsm",
    "lsa",
    "qgcn",
    "qsvd",
    "report",
    "stats",
    "style",
    "sweep",
    "wave",
    "widgets",
]

configure_numba_cache()
