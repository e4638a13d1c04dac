"""Report sentences generated from a clustering."""

from qlab._utils.formatting import join_words
from qlab.lsa._clustering import Clusters

_NON_THEME_DESCRIPTIONS = {
    "leftover": "leftovers with little in common",
    "unstable": "grouped unstably",
}


def format_summary(clusters: Clusters) -> str:
    """Return a one-sentence, non-technical summary of the corpus's themes."""
    themes, document_count = clusters.table[clusters.table["kind"] == "theme"], len(clusters.labels)
    if len(clusters.table) == 1 or themes.empty:
        return f"No themes can be told apart reliably in these {document_count:,} documents."
    names = join_words(f"“{name}”" for name in themes["name"].head(3))
    phrase = "stable themes, led by" if len(themes) > 1 else "stable theme:"
    covered_count = themes["documents"].sum()
    return (
        f"Of {document_count:,} documents, {covered_count:,} fall into {len(themes)}"
        f" {phrase} {names}."
    )


def format_clusters(clusters: Clusters) -> str:
    """Describe the largest themes, and count the documents in clusters that are not themes."""
    tables_by_kind = dict(iter(clusters.table.groupby("kind")))
    if len(clusters.table) == 1:
        return "All documents are in one cluster, so no themes were told apart."
    if "chance" in tables_by_kind:
        return (
            f"The {len(clusters.table)} clusters cannot be told from chance: these documents' "
            "words go together no more than shuffled words do. Do not read them as themes."
        )
    text = f"None of the {len(clusters.table)} clusters is a stable theme."
    if "theme" in tables_by_kind:
        largest_themes = (
            f"“{row.name}” ({row.documents:,} documents, {100 * row.coverage:.0f} % with one of "
            f"these words; stability {row.stability:.2f})"
            for row in tables_by_kind["theme"].head(3).itertuples()
        )
        themes = f"{len(tables_by_kind['theme'])} of the {len(clusters.table)} clusters"
        text = f"Stable themes make up {themes}, led by {join_words(largest_themes)}."
    for cluster_kind, description in _NON_THEME_DESCRIPTIONS.items():
        if cluster_kind in tables_by_kind:
            document_count, cluster_ids = (
                tables_by_kind[cluster_kind]["documents"].sum(),
                join_words(tables_by_kind[cluster_kind]["cluster"]),
            )
            text += (
                f" The {document_count:,} document(s) of cluster(s) {cluster_ids}"
                f" are {description}."
            )
    return text
