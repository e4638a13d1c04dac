"""One function for each analysis of a user's data. All return an `Analysis`."""

lazy from qlab.analysis._documents import analyze_documents
lazy from qlab.analysis._graph import analyze_graph
lazy from qlab.analysis._graph_collection import analyze_graph_collection
lazy from qlab.analysis._matrix import analyze_matrix
lazy from qlab.analysis._tables import analyze_tables
lazy from qlab.analysis._texts import analyze_texts

__all__ = [
    "analyze_documents",
    "analyze_graph",
    "analyze_graph_collection",
    "analyze_matrix",
    "analyze_tables",
    "analyze_texts",
]
