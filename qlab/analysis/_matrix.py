"""The quantum SVD of a user's matrix, beside classical decompositions."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA

from qlab import qsvd
from qlab._utils.errors import QlabError, format_items
from qlab._utils.estimators import Baselines
from qlab._utils.formatting import join_words
from qlab.analysis._inputs import make_apply_options, make_example_notice, select_present_columns
from qlab.data._formats import Source
from qlab.data._table import ReadOptions, as_list
from qlab.data._table_cleanup import make_secondary_options
from qlab.evidence import sentences
from qlab.evidence._analysis import Analysis, record_call
from qlab.evidence._comparison import Comparison
from qlab.evidence._outputs import (
    FigureOutput,
    Metrics,
    Output,
    Sentence,
    TableOutput,
    make_notices,
)
from qlab.evidence.plots import intervals
from qlab.qsvd import plots
from qlab.qsvd._comparison import choose_ranks
from qlab.qsvd._profiles import to_dense
from qlab.qsvd._representation import Representation
from qlab.qsvd.baselines import LEARNED, MEANS, PAPER, REAL, SVD

# The number of column labels that fit in the figure of the basis.
MAX_PLOTTED_COLUMNS = 30
PREVIEW_ROW_COUNT = 8


@record_call("07_your_matrix")
def analyze_matrix(
    data: Source | np.ndarray | sparse.sparray | None = None,
    *,
    example: str = "digits",
    labels: str | None = None,
    metadata: Source | None = None,
    apply_to: Source | None = None,
    n_components: int | None = None,
    ranks: Sequence[int] = (),
    metric: str = "frobenius",
    unseen: str = "auto",
    basis: str = "svd",
    transpose: bool = False,
    row_labels: bool | None = None,
    columns: Sequence[str] = (),
    apply_sheet: str | None = None,
    apply_header: bool | None = None,
    metadata_sheet: str | None = None,
    metadata_header: bool | None = None,
    candidate: Any = None,
    baselines: Baselines = None,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> Analysis:
    """Test whether the quantum SVD describes a matrix better than classical decompositions.

    Parameters
    ----------
    data : path, DataFrame, array or sparse matrix, optional
        Non-negative numbers of shape (n_rows, n_columns). By default ``example``.
    example : {"digits", "ravel"}, default="digits"
        The built-in matrix that is used without ``data``.
    labels : str, optional
        The column, of ``metadata`` or else of ``data``, that colours the map.
    metadata : path or DataFrame, optional
        A table with the rows' names and their labels.
    apply_to : path or DataFrame, optional
        A second matrix to project, laid out like ``data``.
    n_components : int, optional
        K of the verdict and of the exported quantum model. By default the best K, and 3.
    ranks : sequence of int, default=()
        The values of K to compare. By default 2, 3, 4, 6 and 8, as far as they fit.
    metric : {"frobenius", "hellinger"}, default="frobenius"
        The distance that selects and scores the methods.
    unseen : {"auto", "counts", "cells"}, default="auto"
        What is hidden from a row's coefficients and then scored.
    basis : {"svd", "learned"}, default="svd"
        The basis of the exported quantum model.
    transpose : bool, default=False
        Whether each experiment is a column.
    row_labels : bool, optional
        Whether the first column holds the rows' names. By default detected.
    columns : sequence of str, default=()
        The data columns. By default all numeric columns except ids and totals.
    apply_sheet : str, optional
        The ``sheet`` of ``apply_to``.
    apply_header : bool, optional
        The ``header`` of ``apply_to``; by default that of ``data``.
    metadata_sheet : str, optional
        The ``sheet`` of ``metadata``.
    metadata_header : bool, optional
        The ``header`` of ``metadata``.
    candidate : transformer or callable, optional
        Replaces the quantum SVD as the method under test; see `qsvd.compare`.
    baselines : mapping, optional
        Further methods by name, in the same form. None removes a built-in one.
    seed : int, default=0
        The seed of the split and of the solvers' starting points.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Analysis
        Its ``model`` is the method that won on the validation rows, and ``apply_to`` returns that
        method's coordinates.

    Examples
    --------
    >>> import qlab
    >>> analysis = qlab.analyze_matrix(qlab.qsvd.load("digits")[:200], ranks=[2])
    >>> len(analysis.tables["coordinates"])
    200
    """
    has_label_column = bool(labels) and metadata is None
    if has_label_column and (transpose or not isinstance(data, str | os.PathLike | pd.DataFrame)):
        raise QlabError(
            f"These rows have no column labels={labels!r}. Set metadata to a file that has one."
        )
    exclude = [*as_list(read_options.get("exclude")), *([labels] if has_label_column else [])]
    read_table = partial(_read_matrix, transpose=transpose, row_labels=row_labels)
    data_options: dict[str, Any] = {**read_options, "columns": columns, "exclude": exclude}
    table = qsvd.load(example) if data is None else read_table(data, **data_options)
    inputs: list[Output] = [make_example_notice()] if data is None else []
    inputs += make_notices(table)

    groups = pd.Series(table.attrs["labels"], name="label") if data is None else None
    if metadata is not None:
        options = make_secondary_options(read_options, "metadata_", metadata_sheet, metadata_header)
        groups = qsvd.read_labels(metadata, labels, table.index, **options)
        inputs += make_notices(groups)
    elif has_label_column:
        groups = qsvd.read_labels(data, labels, **read_options | ReadOptions(exclude=()))
        inputs += [
            Sentence(note, "notice")
            for note in groups.attrs["notes"]
            if note not in table.attrs["notes"]
        ]
    apply_options = make_apply_options(read_options, apply_sheet, apply_header)
    read_new_table = partial(
        _read_new_matrix, read_table, apply_options, {"columns": columns, "exclude": exclude}
    )
    new_table = None if apply_to is None else read_new_table(apply_to)

    matrix = table[table.any(axis=1).to_numpy()]
    shape_text = f"{len(matrix):,} rows and {matrix.shape[1]:,} columns"
    inputs.append(Sentence(f"{table.attrs['name']}: {shape_text}."))
    inputs.append(
        TableOutput("preview", matrix.iloc[:5, :8], "The top left corner, as it was read.")
    )
    comparison = qsvd.compare(
        matrix,
        ranks,
        seed,
        n_components=n_components,
        metric=metric,
        unseen=unseen,
        candidate=candidate,
        baselines=baselines,
    )
    best_model = comparison.model
    rank, _ = choose_ranks(matrix.shape, n_components, ranks)
    model = qsvd.QuantumSVD(rank, basis=basis, random_state=seed).fit(matrix)
    quantum_model = Representation(PAPER, rank, model, matrix.columns)
    sections = {
        "data": inputs,
        "comparison": [*_describe_comparison(comparison, n_components or best_model.K)],
        "map": [*_describe_map(best_model, table, groups, seed)],
        "basis": [*_describe_basis(quantum_model, comparison)],
        "coefficients": [*_describe_coefficients(quantum_model, table, groups, seed)],
        "applied": []
        if new_table is None
        else [*_describe_applied(best_model, quantum_model, new_table)],
    }
    subject = "the quantum SVD" if candidate is None else comparison.candidate
    advice = f"Of all methods tried, the one to use is {_format_method(best_model)}."
    advice = advice if comparison.held_out else "There are too few rows for a recommendation."
    summary = f"{sentences.format_verdict(comparison, subject)} {advice}"
    methods_text = _write_methods(comparison, f"{table.attrs['name']} ({shape_text})")
    return Analysis(
        summary,
        methods_text,
        sections,
        comparison,
        best_model,
        partial(_transform_source, best_model, read_new_table),
    )


def _read_matrix(source: Any, *, row_labels: bool | None, **arguments: Any) -> pd.DataFrame:
    """Call `qsvd.read_matrix`, without inferring the column roles that ``source`` already has."""
    if not isinstance(source, str | os.PathLike):
        is_array = not isinstance(source, pd.DataFrame)
        source = pd.DataFrame(to_dense(source)) if is_array else source
        if row_labels is None and (any(source.index.names) or source.index.dtype.kind not in "iu"):
            row_labels = True
        if is_array or "notes" in source.attrs:
            excluded = set(map(str, arguments.get("exclude", ())))
            all_columns = [name for name in source.columns if str(name) not in excluded]
            arguments |= {"columns": arguments.get("columns") or all_columns, "totals": False}
            row_labels = bool(row_labels)
    return qsvd.read_matrix(source, row_labels=row_labels, **arguments)


def _read_new_matrix(
    read_table: Callable[..., pd.DataFrame],
    options: ReadOptions,
    columns: dict[str, Any],
    source: Any,
) -> pd.DataFrame:
    is_table = isinstance(source, str | os.PathLike | pd.DataFrame)
    return read_table(
        source, **select_present_columns(source, options, columns if is_table else {})
    )


def _transform_source(
    model: Representation, read_table: Callable[[Any], pd.DataFrame], source: Any
) -> pd.DataFrame:
    return model.transform(read_table(source))


def _format_method(model: Representation) -> str:
    return model.method if model.method == MEANS else f"{model.method}, at K = {model.K}"


def _describe_comparison(comparison: Comparison, rank: int) -> Iterator[Output]:
    name, baselines = _format_method(comparison.model), comparison.baselines
    yield from make_notices(comparison)
    yield Sentence(f"K = {rank}. {sentences.verdict(comparison)}", "finding")
    if comparison.held_out:
        yield Sentence(
            f"Recommended, by {comparison.metric} on the validation rows: {name}.", "finding"
        )
    else:
        yield Sentence(
            f"Too few rows for a recommendation. The coordinates are those of {name}.", "finding"
        )
    ((other_metric, other_errors),) = pd.DataFrame(comparison.details).items()
    yield Sentence(
        f"The verdict uses the {comparison.metric}. On the same rows and at the same K, the least"
        f" {other_metric} is that of {other_errors.idxmin()}. Set metric to use that instead.",
        "finding",
    )
    squaring_comparison = comparison.between(REAL, *baselines)
    phase_comparison = comparison.between(LEARNED, REAL, *([MEANS] if MEANS in baselines else []))
    yield Sentence(sentences.verdict(squaring_comparison, "squaring real amplitudes"), "finding")
    yield Sentence(sentences.verdict(phase_comparison, "adding complex phases"), "finding")
    yield Sentence(sentences.format_gains(comparison.between(PAPER, SVD, *baselines)))

    steps = {f"K = {K}": step for K, step in comparison.steps.items()}
    gains = {
        f"over {method}": (comparison.candidate, method) for method in [*baselines, REAL, PAPER]
    }
    subject = "the learned basis" if comparison.candidate == LEARNED else comparison.candidate
    caption = f"The error that {subject} saves. Right of the dashed line it is the better."
    yield FigureOutput("errors", partial(intervals, steps, gains), caption, True, "comparison")
    table = comparison.table()
    errors = table[["K", "method", comparison.metric, "low", "high", other_metric]]
    preview = errors[errors["K"] == rank].reset_index(drop=True)
    yield TableOutput("errors", errors, f"Distances on the {comparison.cases}.", preview=preview)
    yield TableOutput("gains", table.drop(columns=errors.columns[2:]), row_count=0)


def _describe_map(
    model: Representation, table: pd.DataFrame, groups: pd.Series | None, seed: int
) -> Iterator[Output]:
    coordinates, name = model.transform(table), _format_method(model)
    is_nonzero = table.any(axis=1).to_numpy()
    if coordinates.shape[1] > 1:
        projection = PCA(2, random_state=seed).fit(coordinates[is_nonzero])
        proportions = enumerate(np.nan_to_num(projection.explained_variance_ratio_), start=1)
        names = [
            f"axis {axis} ({100 * value:.0f} % of the variance)" for axis, value in proportions
        ]
        points = pd.DataFrame(
            projection.transform(coordinates[is_nonzero]), table.index[is_nonzero], names
        )
        colors = None if groups is None else groups[is_nonzero]
        yield FigureOutput("map", partial(plots.plot_rows, points, colors), f"By {name}.", True)
        instability = model.instability(table, seed)
        yield _describe_instability(instability, "The mapped coordinates")
        coordinates["instability"] = instability.to_numpy()
    else:
        yield Sentence(
            f"There is no map, since {name} give a row fewer than two coordinates.", "finding"
        )
    if groups is not None:
        coordinates.insert(0, groups.name, groups.to_numpy(), allow_duplicates=True)
    yield TableOutput("coordinates", coordinates, row_count=PREVIEW_ROW_COUNT)


def _describe_instability(instability: pd.Series, subject: str) -> Sentence:
    unstable, row_count = (
        instability[instability > 1].sort_values(ascending=False),
        instability.count(),
    )
    if len(unstable):
        return Sentence(
            f"{subject} are unstable: resampling the counts moves {len(unstable):,} of"
            f" {row_count:,} rows farther than the typical distance between two rows, by a factor"
            f" of up to {unstable.max():.2f}: {format_items(unstable.index, 5)}.",
            "notice",
        )
    if not row_count:
        return Sentence(f"{subject} have no measured stability, which needs counts that differ.")
    return Sentence(
        f"{subject} have an instability of at most {instability.max():.2f} in {row_count:,} rows."
    )


def _describe_basis(quantum_model: Representation, comparison: Comparison) -> Iterator[Output]:
    model = quantum_model.transformer
    yield Sentence(
        f"At K = {quantum_model.K}, the model's Frobenius error on the fitted rows is"
        f" {model.error_:.4g}. No coefficients on this basis can go below"
        f" {model.lower_bound_:.4g}, and {model.certified_.sum():,} rows are provably at their"
        " global optimum."
    )
    yield Metrics({"held_out_error": comparison.score().value}, "lower")
    yield Metrics(
        {"K": quantum_model.K, "fitted_error": model.error_, "certified": model.certified_.mean()}
    )
    names = [f"u{index}" for index in range(1, quantum_model.K + 1)]
    vectors = pd.DataFrame(model.components_.T, quantum_model.columns.rename("column"), names)
    plotted_indices = np.argsort(-np.linalg.norm(vectors, axis=1))[:MAX_PLOTTED_COLUMNS]
    caption = (
        f"The {len(plotted_indices)} heaviest of {len(vectors):,} columns; basis = {model.basis}."
    )
    yield FigureOutput(
        "basis", partial(plots.plot_basis, vectors.iloc[np.sort(plotted_indices)]), caption
    )
    yield TableOutput("basis", vectors, row_count=0)


def _describe_coefficients(
    quantum_model: Representation, table: pd.DataFrame, groups: pd.Series | None, seed: int
) -> Iterator[Output]:
    model, fitted_rows = quantum_model.transformer, np.flatnonzero(table.any(axis=1))

    def restore_zero_rows(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.set_axis(fitted_rows).reindex(range(len(table))).set_axis(table.index)

    second_coefficients = model.coefficients_[:, 1]
    coordinates = {
        "real part of c2": second_coefficients.real,
        "imaginary part of c2": second_coefficients.imag,
    }
    colors = (
        pd.Series(model.row_errors_, name="row's error")
        if groups is None
        else groups.iloc[fitted_rows]
    )
    yield FigureOutput(
        "coefficients",
        partial(plots.plot_rows, pd.DataFrame(coordinates, table.index[fitted_rows]), colors),
    )
    instability = quantum_model.instability(table, seed)
    yield _describe_instability(instability, "The quantum coefficients")
    coefficients = _to_polar(model.coefficients_).assign(
        error=model.row_errors_, certified=model.certified_
    )
    coefficients = restore_zero_rows(coefficients).assign(instability=instability.to_numpy())
    yield TableOutput("coefficients", coefficients, "Phases are in radians.", PREVIEW_ROW_COUNT)
    profiles = pd.DataFrame(model.inverse_transform(model.coefficients_), columns=table.columns)
    yield TableOutput("reconstruction", restore_zero_rows(profiles), row_count=0)


def _describe_applied(
    best_model: Representation, quantum_model: Representation, table: pd.DataFrame
) -> Iterator[Output]:
    coordinates = best_model.transform(table)
    yield from make_notices(table, coordinates)
    yield TableOutput(
        "applied_coordinates", coordinates, f"By {_format_method(best_model)}.", PREVIEW_ROW_COUNT
    )
    coefficients = _to_polar(quantum_model.transform(table)).set_axis(table.index)
    yield TableOutput("applied_coefficients", coefficients, row_count=0)


def _to_polar(coefficients: Any) -> pd.DataFrame:
    """Return the magnitude and the phase of each column of complex coefficients."""
    columns: dict[str, np.ndarray] = {}
    for index, column in enumerate(np.asarray(coefficients).T, start=1):
        columns |= {f"magnitude{index}": np.abs(column), f"phase{index}": np.angle(column)}
    return pd.DataFrame(columns)


def _write_methods(comparison: Comparison, source: str) -> str:
    design = "With fewer than 20 rows, all were fitted and none was held out."
    if comparison.held_out:
        design = (
            "All methods were fitted to a random half of the rows (of at most 4,000); a quarter"
            f" selected the method and K, and the {len(comparison.scores):,} {comparison.cases}"
            f" were scored by the {comparison.metric}, with paired 95 % delta-method intervals."
        )
    return (
        f"Each row of {source} was divided by its sum. The quantum SVD (Kozhisseri & Surov 2022,"
        " doi:10.17586/2226-1494-2022-22-3-567-573) was fitted at K ="
        f" {join_words(comparison.steps)}."
        f" The method under test was {comparison.candidate}, and the baselines were:"
        f" {'; '.join(comparison.baselines) or 'none'}. {design} The exported coordinates are"
        f" those of {_format_method(comparison.model)}."
    )
