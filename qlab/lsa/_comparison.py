"""Comparisons of rankers on judged queries, and of clusterings with known labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError
from qlab._utils.estimators import Baselines, get_candidate_name, is_estimator, merge_baselines
from qlab.evidence import measures
from qlab.evidence._comparison import Comparison
from qlab.lsa import _ranking
from qlab.lsa._model import LSA
from qlab.lsa.baselines import BASELINES, PRECISION, score_by_transformer
from qlab.lsa.datasets import Collection


def compare(
    collection: Collection, candidate: Any = None, *, baselines: Baselines = None
) -> Comparison:
    """Compare the mean average precision of rankers, paired by query.

    A ranker is a scikit-learn transformer of texts, whose vectors are ranked by cosine, or a
    function from documents and queries to scores of shape (n_queries, n_documents).

    Parameters
    ----------
    collection : Collection
        The documents, queries and relevance judgments.
    candidate : transformer or callable, optional
        The ranker to evaluate. By default ``LSA()``.
    baselines : mapping, optional
        Further rankers by name, besides "term matching" and "BM25". None removes a built-in one.

    Returns
    -------
    Comparison
        Each ranker's average precision on each query, averaged over all orders of tied documents.
    """
    if not isinstance(collection, Collection) or not collection.queries:
        raise QlabError(f"collection must be a Collection with queries; got {collection!r:.80}.")
    candidate = LSA() if candidate is None else candidate
    rankers = merge_baselines(BASELINES, baselines)
    documents, queries, precisions = collection.documents, collection.queries, {}
    for name, ranker in ({get_candidate_name(candidate, rankers): candidate} | rankers).items():
        if is_estimator(name, ranker, "transform"):
            scores = score_by_transformer(documents, queries, ranker)
        else:
            scores = np.asarray(ranker(documents, queries), float)
        if scores.shape != (len(queries), len(documents)) or np.isnan(scores).any():
            raise QlabError(
                f"The model {name!r} must return scores of shape {len(queries), len(documents)}"
                f" without NaN; got shape {scores.shape}, with {np.isnan(scores).sum():,} NaN."
            )
        precisions[name] = list(
            map(_ranking.compute_average_precision, scores, collection.relevant, strict=True)
        )
    return Comparison(pd.DataFrame(precisions), PRECISION, "queries")


def compare_clusters(labels: Sequence[object], clusterings: Mapping[str, np.ndarray]) -> Comparison:
    """Compare clusterings by their adjusted Rand index with known classes.

    The index is that of Hubert & Arabie (1985). Its jackknife intervals hold the clusterings fixed.

    Parameters
    ----------
    labels : sequence of length n_documents
        Each document's class. Documents with "" or None are excluded.
    clusterings : mapping of str to array-like of shape (n_documents,)
        Cluster labels by method name. The first method is the candidate.

    Returns
    -------
    Comparison
        Its ``scores`` are jackknife pseudo-values, whose mean is the index.
    """
    table = pd.DataFrame(dict(clusterings))
    present_labels = pd.Series(list(labels), dtype=object).replace("", None).dropna().astype(str)
    if len(labels) != len(table) or (present_labels.value_counts() > 1).sum() < 2:
        raise QlabError(
            f"labels must have a class or a blank for each of {len(table):,} documents, with at"
            f" least two classes that occur more than once; got {len(labels):,} labels."
        )
    scores = table.loc[present_labels.index].apply(
        _compute_rand_pseudo_values, labels=present_labels
    )
    measure = measures.make_mean_measure("adjusted Rand index", bounds=(-0.5, 1))
    return Comparison(scores, measure, "labelled documents")


def _compute_rand_pseudo_values(clusters: pd.Series, labels: pd.Series) -> np.ndarray:
    """Return (n,) pseudo-values of (a − bc/p) / ((b + c)/2 − bc/p) (Hubert & Arabie 1985).

    Of all p pairs of documents, b share a label, c a cluster, and a both.
    """
    groups = [[labels, clusters], labels, clusters, np.zeros(len(labels))]
    partner_counts = np.array([labels.groupby(keys).transform("size") - 1 for keys in groups])
    # Column 0 uses all documents, and column i + 1 omits document i.
    a, b, c, p = partner_counts.sum(axis=1, keepdims=True) / 2 - np.pad(
        partner_counts, ((0, 0), (1, 0))
    )
    rand_index = (a - b * c / p) / ((b + c) / 2 - b * c / p)
    return rand_index[0] + (len(labels) - 1) * (rand_index[1:].mean() - rand_index[1:])
