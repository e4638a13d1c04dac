"""Tables and text that present a fitted index, with document ids and excerpts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qlab._utils.svd import fix_signs
from qlab.lsa import _tokens
from qlab.lsa._clustering import Clusters
from qlab.lsa._model import LSA
from qlab.lsa._neighbors import normalize_rows

__all__ = ["format_search_note", "make_excerpts", "make_hit_table", "project_documents"]

EXCERPT_LENGTH = 110


def make_hit_table(
    index: LSA, queries: Sequence[str], texts: Sequence[str], ids: Sequence[object] | None = None
) -> pd.DataFrame:
    """Search an index, and add the query texts and document excerpts to the hits.

    Parameters
    ----------
    index : LSA
        A fitted model.
    queries : sequence of str
        The query texts.
    texts : sequence of str
        The fitted documents.
    ids : sequence, optional
        Document ids, which replace the indices in the column ``document``.

    Returns
    -------
    DataFrame
        The result of `LSA.search`, with the text in ``query`` and an excerpt in ``text``.
    """
    hits = index.search(queries)
    table = hits.assign(
        query=np.array(queries, object)[hits["query"]], text=make_excerpts(texts, hits["document"])
    )
    return (
        table
        if ids is None
        else table.assign(document=[ids[row_index] for row_index in hits["document"]])
    )


def format_search_note(index: LSA, query: str, corpus: str) -> str:
    """Describe a search: the corpus, and which of the query's words are used or ignored.

    Parameters
    ----------
    index : LSA
        A fitted model.
    query : str
        The query text.
    corpus : str
        A description of the corpus, such as "your 40 documents".

    Returns
    -------
    str
        Two or three lines of text.
    """
    words = list(dict.fromkeys(_tokens.tokenize_text(query)))
    matched_indices = set(index.search(words, top=1)["query"]) if words else set()
    known_words = [word for word_index, word in enumerate(words) if word_index in matched_indices]
    ignored_words = [word for word in words if word not in known_words]
    ignored_line = (
        f"\nCommon or unknown, so ignored: {', '.join(ignored_words)}." if ignored_words else ""
    )
    return f"Searching {corpus}.\nKnown words: {', '.join(known_words) or 'none'}.{ignored_line}"


def project_documents(
    vectors: np.ndarray, clusters: Clusters, max_documents: int = 4000
) -> pd.DataFrame:
    """Project documents onto the plane that best separates the cluster centres.

    Fewer than three centres span no plane, so the documents' first two principal components are
    used instead.

    Parameters
    ----------
    vectors : ndarray of shape (n_documents, n_dimensions)
        The vectors that were clustered.
    clusters : Clusters
        The result of `LSA.clusters`.
    max_documents : int, default=4000
        A larger corpus is subsampled to this size, with a fixed seed.

    Returns
    -------
    DataFrame
        The columns ``x``, ``y`` and ``cluster``. Documents with cluster −1 are excluded.
    """
    clustered_rows = np.flatnonzero(clusters.labels >= 0)
    sampled_rows = np.sort(np.random.default_rng(0).permutation(clustered_rows)[:max_documents])
    vectors, labels = (
        normalize_rows(vectors[sampled_rows].astype(float)),
        clusters.labels[sampled_rows],
    )
    vectors -= vectors.mean(axis=0)
    centers = pd.DataFrame(vectors).groupby(labels).mean().to_numpy()
    components = fix_signs(
        np.linalg.svd(centers if len(centers) > 2 else vectors, full_matrices=False).Vh[:2]
    )
    x, y = np.pad(vectors @ components.T, ((0, 0), (0, 2 - len(components)))).T
    return pd.DataFrame({"x": x, "y": y, "cluster": labels})


def make_excerpts(texts: Sequence[str], indices: pd.Series) -> list[str]:
    """Return the first 110 characters of selected texts, with whitespace collapsed.

    Parameters
    ----------
    texts : sequence of str
        All texts.
    indices : Series of int
        The indices of the texts to excerpt.

    Returns
    -------
    list of str
        One line per index. A truncated line ends with "…".
    """
    lines = (" ".join(texts[row_index][: 4 * EXCERPT_LENGTH].split()) for row_index in indices)
    return [line[:EXCERPT_LENGTH] + "…" * (len(line) > EXCERPT_LENGTH) for line in lines]
