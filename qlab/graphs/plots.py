"""Figures of whole-graph classification. Each takes a result and optional Axes."""

from typing import Any

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlab import style
from qlab.graphs._collection import SmallGraph
from qlab.graphs._model import AlignedGraphs

__all__ = ["plot_alignment"]

# Each step of the Kamada–Kawai layout takes time quadratic in the number of vertices.
MAX_OPTIMIZED_VERTICES = 300
MAX_ANNOTATED_VERTICES = 60


@style.styled
def plot_alignment(graph: SmallGraph, aligned: AlignedGraphs, ax: Any = None) -> Figure:
    """Plot one graph and each step of its alignment.

    Parameters
    ----------
    graph : SmallGraph
        A graph from `load`, `read_tu` or `datasets.make_example`.
    aligned : AlignedGraphs
        The result of `GraphClassifier.align` for this graph alone.
    ax : array of Axes of shape (2, 3), optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, panels = style.canvas(ax, figsize=(9.4, 6), nrows=2, ncols=3)
    graph_axes, *step_axes = np.ravel(panels)
    positions = _compute_node_positions(graph)
    graph_axes.add_collection(
        LineCollection(positions[graph.edges], color=style.GRAY, linewidth=1, zorder=0)
    )
    is_small = graph.vertex_count <= MAX_ANNOTATED_VERTICES
    graph_axes.scatter(*positions.T, 190 if is_small else 6, "white", edgecolors=style.COLORS[0])
    for position, prototype in (
        zip(positions, aligned.prototype_indices, strict=True) if is_small else ()
    ):
        graph_axes.text(*position, prototype, ha="center", va="center", fontsize=7.5)
    graph_axes.set_title("graph, with each vertex's prototype" if is_small else "graph")
    graph_axes.margins(0.08)
    graph_axes.axis("off")

    assignment = np.eye(aligned.adjacency.shape[1])[aligned.prototype_indices]
    steps = [
        (aligned.entropies, "1. depth entropies", "radius of the ball", "vertex", "entropy (nats)"),
        (assignment, "2. assignment C", "prototype", "vertex", "assigned"),
        (
            aligned.features[0],
            "3. aligned features CᵀX",
            "channel",
            "prototype",
            "sum over vertices",
        ),
        (aligned.adjacency[0], "4. aligned adjacency", "prototype", "prototype", "edges and loops"),
        (aligned.mixing[0], "5. mixing matrix Q", "prototype", "prototype", "probability"),
    ]
    for axes, (values, title, x_label, y_label, unit) in zip(step_axes, steps, strict=True):
        x_start = 0.5 if values is aligned.entropies else -0.5
        extent = (x_start, x_start + values.shape[1], len(values) - 0.5, -0.5)
        image = axes.imshow(
            values, extent=extent, **(style.get_diverging_scale(values) if values.min() < 0 else {})
        )
        figure.colorbar(image, label=unit)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def _compute_node_positions(graph: SmallGraph) -> np.ndarray:
    """Return the (n_vertices, 2) coordinates of a graph's vertices."""
    network = networkx.empty_graph(graph.vertex_count)
    network.add_edges_from(graph.edges.tolist())
    if graph.vertex_count > MAX_OPTIMIZED_VERTICES:
        return np.array(list(networkx.spectral_layout(network).values()))
    # By default, separate components would lie a million edges apart.
    distances = networkx.floyd_warshall_numpy(network)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    lookup = {vertex: dict(enumerate(row)) for vertex, row in enumerate(distances)}
    return np.array(list(networkx.kamada_kawai_layout(network, lookup).values()))
