"""Benchmarks of the graph models against PyTorch Geometric and PyTorch, and on large graphs."""

import dataclasses
import typing
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.measure import Row, measure_peak_memory, measure_time
from qlab import qgcn
from qlab.qgcn import _metrics, _propagation
from qlab.qgcn._networks import residual

EPOCHS, PEER_EPOCHS, LARGE_EPOCHS, NULL_GRAPH_COUNT = 200, 40, 10, 120


def run_measurements() -> Iterator[Row]:
    """Measure gcn beside its peers, whole runs, and large graphs."""
    yield from run_timings()
    yield from _measure_walk()
    yield from _measure_false_positives()
    yield from _measure_large_graphs()


def run_timings() -> Iterator[Row]:
    """Time gcn beside its peers, and whole runs."""
    yield from _time_against_peers()
    yield from _time_full_runs()


def _time_against_peers() -> Iterator[Row]:
    graphs = [qgcn.load(name) for name in ("cora", "citeseer", "pubmed")]
    rng = np.random.default_rng(0)
    for name, features in (
        ("Cora, 20 % of features filled", rng.random((2708, 1433)) < 0.2),
        ("Cora, 300 dense features", rng.standard_normal((2708, 300))),
    ):
        graphs.append(dataclasses.replace(graphs[0], features=features, name=name))
    for graph in graphs:
        qlab_seconds, _ = measure_time(
            partial(qgcn.train, graph, "gcn", epochs=EPOCHS, early_stopping=False)
        )
        for peer, make_layers, target in (
            ("PyTorch Geometric", _make_geometric_layers, 30 if graph.name == "PubMed" else 10),
            ("torch CSR", _make_csr_layers, 5),
        ):
            peer_seconds = (
                measure_time(_make_torch_training(graph, make_layers), 2)[0] * EPOCHS / PEER_EPOCHS
            )
            speedup = peer_seconds / qlab_seconds
            measured = f"{qlab_seconds:.3f} s against {peer_seconds:.2f} s: {speedup:.1f}×"
            yield f"gcn, {EPOCHS} epochs, {graph.name}, {peer}", measured, f"{target}×"


def _time_full_runs() -> Iterator[Row]:
    for name, model, target in (
        ("cora", "diffusion", 2),
        ("cora", "qgcn", 4),
        ("pubmed", "qgcn", 21),
    ):
        qgcn.train(qgcn.load("cora"), model, epochs=1)
        seconds, run = measure_time(partial(qgcn.train, qgcn.load(name), model), 1)
        epochs = f", {len(run.history)} epochs" if model == "qgcn" else ""
        yield (
            f"One {model} run on {run.graph.name}",
            f"{seconds:.1f} s{epochs}",
            f"about {target} s",
        )


def _measure_walk() -> Iterator[Row]:
    graph = qgcn.load("minesweeper")
    qgcn.train(graph, epochs=1)
    peer_seconds = measure_time(_make_torch_walk(graph), 1)[0] * residual.EPOCHS / PEER_EPOCHS
    for model in ("walk", "auto"):
        qlab_seconds, run = measure_time(partial(qgcn.train, graph, model), 1)
        test = run.probabilities[graph.test], graph.codes[graph.test]
        score = 100 * _metrics.compute_node_scores(_metrics.ROC_AUC, *test).mean()
        measured = (
            f"ROC AUC {score:.1f}, {qlab_seconds:.1f} s against {peer_seconds:.1f} s:"
            f" {peer_seconds / qlab_seconds:.1f}×"
        )
        yield f"{model} on minesweeper, walk in torch", measured, "96, 2×"
    accuracy = np.mean([qgcn.train(qgcn.load("texas", split)).accuracy for split in range(10)])
    yield "auto on texas, ten splits", f"{100 * accuracy:.1f} %", "80 %"


def _measure_false_positives() -> Iterator[Row]:
    """Count false verdicts, with labels that are linear in the features, a product, or noise."""
    false_positive_count = 0
    for seed in range(NULL_GRAPH_COUNT):
        rng = np.random.default_rng(seed)
        features, noise = rng.standard_normal((500, 8)), rng.standard_normal(500)
        signal = (features[:, 0], 2 * features[:, 0] * features[:, 1], 0)[seed % 3] + noise / 2
        labels = signal > np.quantile(signal, (0.5, 0.88)[seed % 2])
        adjacency = sparse.random_array((500, 500), density=0.006, rng=rng).sign()
        graph = qgcn.Graph(adjacency=adjacency, features=features, labels=labels)
        false_positive_count += qgcn.compare(graph).verdict == "helps"
    yield (
        '"The graph helps" with random edges',
        f"{false_positive_count} of {NULL_GRAPH_COUNT}",
        "at most 5 %",
    )


def _make_torch_walk(graph: qgcn.Graph) -> Callable[[], None]:
    """Return a function that trains "walk" in PyTorch for `PEER_EPOCHS` epochs, with evaluation.

    It evaluates the network at the same interval as qlab.
    """
    import torch
    from torch.nn.functional import cross_entropy, dropout, layer_norm

    operator, width = (
        _to_csr_tensor(_propagation.build_loopless_operator(graph.adjacency)),
        residual.WIDTH,
    )
    propagate = partial(_make_sparse_product(), operator, operator)
    _, even, odd = residual.compute_filter_coefficients("quantum").tolist()
    shapes = [
        (graph.features.shape[1], width),
        *[(3 * width, width), (width, width)] * 6,
        (width, 2),
    ]
    layers = torch.nn.ModuleList(torch.nn.Linear(*shape) for shape in shapes)
    optimizer = torch.optim.Adam(layers.parameters(), residual.LEARNING_RATE, fused=True)
    inputs, codes = torch.tensor(graph.get_scaled_features().toarray()), torch.tensor(graph.codes)

    def forward(is_training: bool) -> Any:
        state = layers[0](inputs)
        for inner_layer, outer_layer in zip(layers[1:-1:2], layers[2::2], strict=True):
            z = [layer_norm(state, [width])]
            for _ in range(residual.DEGREE):
                z.append(propagate(z[-1]))
            walk = even[0] * z[0] + even[2] * z[2] + even[4] * z[4], odd[1] * z[1] + odd[3] * z[3]
            hidden = dropout(inner_layer(torch.cat([z[0], *walk], 1)).relu(), 0.2, is_training)
            state = state + dropout(outer_layer(hidden), 0.2, is_training)
        return layers[-1](layer_norm(state, [width]))

    def train_epochs() -> None:
        for epoch in range(PEER_EPOCHS):
            optimizer.zero_grad()
            cross_entropy(forward(True)[graph.train], codes[graph.train]).backward()
            optimizer.step()
            if not epoch % residual.EVALUATION_INTERVAL:
                with torch.no_grad():
                    forward(False)

    return train_epochs


def _measure_large_graphs() -> Iterator[Row]:
    for node_count, target in ((100_000, ""), (1_000_000, "under 8 GB")):
        (seconds, accuracy), gigabytes = measure_peak_memory(
            partial(_train_large_graph, node_count)
        )
        case = (
            f"diffusion, {node_count:,} nodes, {5 * node_count:,} edges,"
            f" 4 settings × {LARGE_EPOCHS} epochs"
        )
        yield case, f"{seconds:.1f} s, {gigabytes:.2f} GB, accuracy {100 * accuracy:.0f} %", target


def _train_large_graph(node_count: int) -> tuple[float, float]:
    """Train on 8 planted classes with 64 dense features; 80 % of the edges are within a class."""
    rng = np.random.default_rng(0)
    labels, sources = np.arange(node_count) % 8, rng.integers(node_count, size=5 * node_count)
    targets = rng.integers(node_count, size=5 * node_count)
    targets = np.where(
        rng.random(5 * node_count) < 0.8, targets - targets % 8 + sources % 8, targets
    )
    adjacency = sparse.coo_array(
        (np.ones(5 * node_count), (sources, targets)), (node_count, node_count)
    )
    features = rng.standard_normal((node_count, 64), np.float32)
    features[np.arange(node_count), labels] += 1
    arguments = {"adjacency": adjacency, "features": features, "labels": labels}
    seconds, run = measure_time(
        lambda: qgcn.train(qgcn.Graph(**arguments), "diffusion", epochs=LARGE_EPOCHS), 1
    )
    return seconds, run.accuracy


def _make_torch_training(graph: qgcn.Graph, make_layers: Callable[..., Any]) -> Callable[[], None]:
    """Return a function that trains "gcn" in PyTorch, with validation and fused Adam."""
    import torch
    from torch.nn.functional import cross_entropy

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", message="Sparse")
    first_layer, second_layer, weights = make_layers(graph)
    optimizer = torch.optim.Adam(weights, lr=0.01, weight_decay=5e-4, fused=True)
    codes, train, validation = map(torch.tensor, (graph.codes, graph.train, graph.validation))

    def train_epochs() -> None:
        for _ in range(PEER_EPOCHS):
            optimizer.zero_grad()
            logits = second_layer(_apply_dropout(first_layer(True).relu()))
            cross_entropy(logits[train], codes[train]).backward()
            optimizer.step()
            with torch.no_grad():
                logits = second_layer(first_layer(False).relu())[validation]
                cross_entropy(logits, codes[validation]).item()
                (logits.argmax(1) == codes[validation]).sum().item()

    return train_epochs


def _make_csr_layers(graph: qgcn.Graph) -> tuple[Any, Any, list[Any]]:
    import torch

    operator, project_features = (
        _to_csr_tensor(_propagation.build_first_order_operator(graph.adjacency)),
        _make_projection(graph),
    )
    shapes = (graph.features.shape[1], 64), (64, len(graph.classes))
    weights = [
        torch.nn.init.xavier_uniform_(torch.empty(shape)).requires_grad_() for shape in shapes
    ]
    propagate = partial(_make_sparse_product(), operator, operator)
    return (
        lambda is_training: propagate(project_features(weights[0], is_training)),
        lambda hidden: propagate(hidden @ weights[1]),
        weights,
    )


def _make_geometric_layers(graph: qgcn.Graph) -> tuple[Any, Any, list[Any]]:
    """Use GCNConv on a normalised sparse adjacency, and give it the same fast first product."""
    import torch

    # PyTorch Geometric 2.8 predates PyTorch 2.16, which removed TorchScript, and Python 3.15, which
    # changed a private function of typing. Neither patch affects the training loop.
    vars(torch.jit).setdefault("script", lambda definition: definition)
    from torch_geometric import inspector
    from torch_geometric.nn import GCNConv

    inspector.eval_type = lambda hint, namespace: typing._eval_type(hint, namespace, None, ())

    operator, project_features = (
        _to_csr_tensor(_propagation.build_first_order_operator(graph.adjacency)),
        _make_projection(graph),
    )
    first_layer, second_layer = (
        GCNConv(64, output_width, normalize=False, bias=False)
        for output_width in (64, len(graph.classes))
    )
    first_layer.lin = torch.nn.Identity()
    weight = torch.nn.init.xavier_uniform_(
        torch.empty(graph.features.shape[1], 64)
    ).requires_grad_()
    return (
        lambda is_training: first_layer(project_features(weight, is_training), operator),
        lambda hidden: second_layer(hidden, operator),
        [weight, *second_layer.parameters()],
    )


def _make_projection(graph: qgcn.Graph) -> Callable[[Any, bool], Any]:
    """Return (W, is_training) → XW: dense for dense features, else CSR with a cached transpose."""
    import torch

    inputs = graph.get_scaled_features()
    if inputs.nnz > np.prod(inputs.shape) / 2:
        dense = torch.tensor(inputs.toarray())
        return lambda weight, is_training: (
            (_apply_dropout(dense) if is_training else dense) @ weight
        )
    entry_indices = sparse.csr_array(
        (np.arange(inputs.nnz), inputs.indices, inputs.indptr), inputs.shape
    )
    order = torch.tensor(entry_indices.T.tocsr().data)
    matrix, transpose, product = (
        _to_csr_tensor(inputs),
        _to_csr_tensor(inputs.T.tocsr()),
        _make_sparse_product(),
    )

    def replace_values(template: Any, values: Any) -> Any:
        return torch.sparse_csr_tensor(
            template.crow_indices(), template.col_indices(), values, template.shape
        )

    def project_features(weight: Any, is_training: bool) -> Any:
        if not is_training:
            return matrix @ weight
        values = _apply_dropout(matrix.values())
        return product(
            replace_values(matrix, values),
            replace_values(transpose, values.index_select(0, order)),
            weight,
        )

    return project_features


def _make_sparse_product() -> Callable[..., Any]:
    import torch

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, matrix: Any, transpose: Any, dense: Any) -> Any:
            context.transpose = transpose
            return matrix @ dense

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return None, None, context.transpose @ gradient

    return Product.apply


def _apply_dropout(values: Any) -> Any:
    """Apply dropout; on a CPU this is faster than torch's own."""
    import torch

    return values * torch.rand_like(values).ge_(0.5).mul_(2)


def _to_csr_tensor(matrix: sparse.csr_array) -> Any:
    import torch

    arrays = map(torch.tensor, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape)
