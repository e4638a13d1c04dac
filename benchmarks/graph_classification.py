"""The whole-graph classifier on MUTAG, and the alignment of many graphs."""

from collections.abc import Iterator

import networkx as nx

from benchmarks.measure import Row, measure_time
from qlab.graphs import GraphClassifier, compare, load


def run_measurements() -> Iterator[Row]:
    """Measure ten folds, and the alignment with its mixing matrices."""
    mutag = load()
    GraphClassifier(epochs=1).fit(mutag.graphs, mutag.labels)
    seconds, result = measure_time(
        lambda: compare(
            mutag,
            baselines=dict.fromkeys(["classical walk", "Weisfeiler–Lehman", "label counts"]),
            jobs=1,
        ),
        1,
    )
    measured = f"{seconds:.1f} s, {100 * result.score().value:.1f} %"
    yield "Ten folds of MUTAG", measured, "about 10 s, 86 %"
    graphs = [nx.gnm_random_graph(30, 45, seed) for seed in range(4000)]
    seconds, _ = measure_time(lambda: GraphClassifier().fit_align(graphs), 2)
    yield "Aligning 4,000 NetworkX graphs of 30 vertices", f"{seconds:.1f} s", "about 10 s"
