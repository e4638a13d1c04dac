"""The paper's five models, qlab's two, and model selection on the validation nodes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from qlab._utils.errors import QlabError, check_choice, check_integer, check_number, check_seed
from qlab._utils.threads import open_thread_pool
from qlab.qgcn import _propagation, baselines
from qlab.qgcn._graph import Graph
from qlab.qgcn._kernels.operations import CsrMatrix
from qlab.qgcn._networks import diffusion, perturbations, residual
from qlab.qgcn._networks.convolution import Adversary, ConvolutionNetwork
from qlab.qgcn._networks.diffusion import DiffusionConfig, DiffusionNetwork
from qlab.qgcn._networks.perceptron import Perceptron
from qlab.qgcn._networks.receptive_field import Operator
from qlab.qgcn._networks.trainer import Network, Trainer
from qlab.qgcn._result import Run

# Each model is a propagation operator and a perturbation.
PAPER_MODELS = {
    "gcn": (_propagation.build_first_order_operator, None),
    "gcn-t": (_propagation.build_high_order_operator, None),
    "fisher": (_propagation.build_first_order_operator, perturbations.perturb_eigenvalues),
    "fisher-t": (_propagation.build_high_order_operator, perturbations.perturb_eigenvalues),
    "qgcn": (_propagation.build_high_order_operator, perturbations.perturb_eigenvectors),
}
MODELS = (*PAPER_MODELS, "diffusion", "walk", "auto")
FEATURES_ONLY, EDGES_ONLY, NEIGHBOR_MEANS = "features only", "label propagation", "neighbour means"
EPOCHS, RADIUS, RANK = 500, 0.1, 10
# The value of the constant feature that provides the bias of the first layer of "walk".
BIAS_FEATURE_VALUE = 0.1
NetworkFactory = tuple[dict[str, Any], Callable[[np.random.Generator], Network]]


class TrainingOptions(TypedDict, total=False):
    """The keyword parameters of `training` that `train` and `compare` accept."""

    epochs: int | None
    early_stopping: bool
    radius: float
    rank: int
    hops: int | None
    consistency: float | None
    filters: str


def train(
    graph: Graph, model: str = "auto", seed: int = 0, **options: Unpack[TrainingOptions]
) -> Run:
    """Train a model on the training nodes of a graph.

    Parameters
    ----------
    graph : Graph
        The graph and its split.
    model : str, default="auto"
        One of `MODELS`; see `training`.
    seed : int, default=0
        The seed of the initial weights, the dropout and the perturbations.
    **options
        ``epochs``, ``early_stopping``, ``radius``, ``rank``, ``hops``, ``consistency`` and
        ``filters``; see `training`.

    Returns
    -------
    Run
        The predictions, scores and training history.

    Examples
    --------
    >>> from qlab import qgcn
    >>> run = qgcn.train(qgcn.load("digits"), "gcn", epochs=5)
    >>> run.probabilities.shape
    (1797, 10)
    """
    return deque(training(graph, model, seed, every=None, **options), maxlen=1)[0]


def training(
    graph: Graph,
    model: str = "auto",
    seed: int = 0,
    *,
    epochs: int | None = None,
    early_stopping: bool = True,
    radius: float = RADIUS,
    rank: int = RANK,
    hops: int | None = None,
    consistency: float | None = None,
    filters: str = "quantum",
    score_to_beat: float = 0,
    every: int | None = 25,
) -> Iterator[Run]:
    """Train a model incrementally, yielding intermediate runs and finally the result.

    Parameters
    ----------
    graph : Graph
        The graph and its split.
    model : str, default="auto"
        One of `MODELS`. "qgcn" is qlab's reconstruction of the model of Shah et al. 2021. "auto"
        tries features only, label propagation, neighbour means, "diffusion" and "walk", and selects
        the best on the validation nodes.
    seed : int, default=0
        The seed of the initial weights, the dropout and the perturbations.
    epochs : int, optional
        The maximum number of epochs. By default 500; 1,000 for "diffusion" and 200 for "walk".
    early_stopping : bool, default=True
        Whether to stop when the validation metrics no longer improve.
    radius : float, default=0.1
        The size of the perturbation in "fisher", "fisher-t" and "qgcn". Radius 0 is their control:
        the same dropout masks, and no perturbation.
    rank : int, default=10
        The number of eigenpairs that those models perturb.
    hops : int, optional
        The order K of the polynomial in "diffusion".
    consistency : float, optional
        The weight of the consistency loss in "diffusion". For whichever of ``hops`` and
        ``consistency`` is None, the pairs (8, 2), (4, 3), (16, 0) and (2, 0) are tried, and the run
        and epoch with the best validation score are kept.
    filters : {"quantum", "heat", "mean", "polynomial", "none"}, default="quantum"
        The graph filters of "walk". All but "quantum" are classical controls.
    score_to_beat : float, default=0
        "diffusion" and "walk" stop early if their progress extrapolates to less than this
        validation score.
    every : int or None, default=25
        The number of epochs between intermediate runs. None disables those within a network's
        training.

    Yields
    ------
    Run
        The current state of training. The last one is the result.
    """
    if not isinstance(graph, Graph):
        raise QlabError(f"graph must be a qgcn.Graph; got {type(graph).__name__}.")
    check_choice("model", model, MODELS)
    check_choice("filters", filters, residual.FILTERS)
    check_seed(seed)
    if model == "auto":
        yield from _select_model(
            graph,
            seed,
            every,
            epochs=epochs,
            early_stopping=early_stopping,
            hops=hops,
            consistency=consistency,
            filters=filters,
        )
        return
    if epochs is None:
        epochs = {"diffusion": diffusion.EPOCHS, "walk": residual.EPOCHS}.get(model, EPOCHS)
    check_integer("epochs", epochs, 1, 100_000)
    every = epochs if every is None else check_integer("every", every, 1)
    with open_thread_pool():
        if model == "diffusion":
            factories = _make_diffusion_factories(graph, hops, consistency)
        elif model == "walk":
            factories = [_make_walk_factory(graph, filters)]
        else:
            factories = [
                _make_convolution_factory(graph, model, check_number("radius", radius, 100), rank)
            ]

    finished_runs = []
    for settings, build_network in factories:
        trainer = Trainer(graph, model, settings, build_network, seed)
        while not trainer.stop_reason:
            # One BLAS thread is fastest on these narrow matrices, and fixes the summation order.
            with open_thread_pool():
                trainer.train_epochs(every, epochs, early_stopping, score_to_beat)
                run = trainer.make_run()
            if not trainer.stop_reason:
                yield run
        finished_runs.append(run)
    yield select_best_run(finished_runs)


def select_best_run(runs: Iterable[Run]) -> Run:
    """Return the run with the highest validation score; the first one in case of a tie."""
    return max(runs, key=lambda run: run.validation_score)


def fit_candidates(
    graph: Graph, name: str, candidates: Iterable[baselines.Candidate]
) -> dict[str, Run]:
    """Fit ``candidates``, and return {name: best run}, or an empty dict if there are none."""
    with open_thread_pool(), threadpool_limits(1):
        runs = [
            Run.from_probabilities(graph, name, {"classifier": description}, probabilities)
            for description, probabilities in candidates
        ]
    return {name: select_best_run(runs)} if runs else {}


def fit_features_only(
    graph: Graph, seed: int, epochs: int | None = None
) -> Iterator[baselines.Candidate]:
    """Yield classifiers of the features, and "walk" without filters as a control for its depth."""
    yield from baselines.fit_on_features(graph, seed)
    if graph.features is not None:
        run = train(graph, "walk", seed, filters="none", epochs=epochs)
        yield "residual network", run.probabilities


def _select_model(
    graph: Graph, seed: int, every: int | None, **options: Unpack[TrainingOptions]
) -> Iterator[Run]:
    """Implement "auto". Fast models run first, so that slow ones can be pruned, and win ties."""
    runs = fit_candidates(graph, FEATURES_ONLY, fit_features_only(graph, seed, options["epochs"]))
    runs |= fit_candidates(graph, EDGES_ONLY, baselines.propagate_labels(graph))
    runs |= fit_candidates(graph, NEIGHBOR_MEANS, baselines.fit_on_neighbor_means(graph, seed))
    for model in ("diffusion", "walk"):
        score_to_beat = select_best_run(runs.values()).validation_score
        for run in training(
            graph, model, seed, score_to_beat=score_to_beat, every=every, **options
        ):
            runs[model] = run
            yield run
    yield replace(select_best_run(runs.values()), candidates=runs)


def _make_convolution_factory(graph: Graph, model: str, radius: float, rank: int) -> NetworkFactory:
    build_operator, perturbation = PAPER_MODELS[model]
    operator = graph.get_or_compute(
        build_operator, lambda: Operator(build_operator(graph.adjacency))
    )
    inputs, settings, adversary = graph.get_scaled_features(), {}, None
    if perturbation is not None:
        key = build_operator, check_integer("rank", rank, 1)
        spectrum = graph.get_or_compute(
            key, partial(_propagation.compute_spectrum, operator.matrix, rank)
        )
        settings, adversary = (
            {"radius": radius, "rank": rank},
            Adversary(perturbation, spectrum, radius),
        )

    def build_network(rng: np.random.Generator) -> Network:
        weights = Perceptron(inputs.shape[1], len(graph.classes), rng)
        return ConvolutionNetwork(
            operator, inputs, graph.train, graph.validation, weights, adversary
        )

    return settings, build_network


def _make_diffusion_factories(
    graph: Graph, hops: int | None, consistency: float | None
) -> list[NetworkFactory]:
    overrides: dict[str, Any] = (
        {} if hops is None else {"hops": check_integer("hops", hops, 0, 100)}
    )
    if consistency is not None:
        overrides["consistency"] = check_number("consistency", consistency, 100)
    operator, inputs = (
        CsrMatrix.from_csr(_propagation.build_first_order_operator(graph.adjacency)),
        graph.get_scaled_features(),
    )
    features = CsrMatrix.from_csr(inputs)

    def build_network(config: DiffusionConfig, rng: np.random.Generator) -> Network:
        weight_decay = diffusion.compute_weight_decay(len(graph.train))
        weights = Perceptron(inputs.shape[1], len(graph.classes), rng, weight_decay)
        return DiffusionNetwork(operator, features, graph.train, weights, config)

    configs = dict.fromkeys(replace(candidate, **overrides) for candidate in diffusion.CANDIDATES)
    return [(dict(vars(candidate)), partial(build_network, candidate)) for candidate in configs]


def _make_walk_factory(graph: Graph, filters: str) -> NetworkFactory:

    inputs = sparse.hstack(
        [graph.get_scaled_features(), np.full((len(graph.ids), 1), BIAS_FEATURE_VALUE)],
        format="csr",
    )
    operands = (
        CsrMatrix.from_csr(_propagation.build_loopless_operator(graph.adjacency)),
        CsrMatrix.from_csr(inputs),
    )
    shape = inputs.shape[1], len(graph.classes)
    return {"filters": filters}, partial(
        residual.ResidualNetwork, *operands, shape, graph.train, filters
    )
