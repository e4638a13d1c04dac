"""Paired scores of a candidate and its baselines: the result type of every comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
lazy from sklearn.metrics import precision_recall_fscore_support

from qlab._utils.errors import check_choice
from qlab.evidence.measures import ACCURACY, Measure
from qlab.stats import Estimate

NO_CLASS = "(no class)"
Verdict = Literal["helps", "does not help", "cannot tell"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The scores of several methods, paired by case.

    Attributes
    ----------
    scores : DataFrame of shape (n_cases, n_methods)
        One column per method. The first is the candidate.
    measure : Measure
        Computes the metric and the gains from ``scores``. By default accuracy.
    cases : str
        What the rows are called in sentences, such as "held-out rows".
    controls : tuple of str
        The methods that are displayed but excluded from `verdict`.
    held_out : bool
        Whether the cases were excluded from fitting. If not, gains have no interval.
    selected_method : str or None
        The method selected on validation data, if there were any.
    details : DataFrame or None
        Additional columns for `table`, indexed by method.
    predictions : DataFrame or None
        For classifiers: each case's ``label``, and one column of predictions per method.
    model : object
        A model for further use, if any; see the function that returned the comparison.
    step_parameter : str
        The name of the parameter that varies over ``steps``.
    steps : mapping of object to Comparison
        The comparison at each value of that parameter.
    notes : tuple of str
        Sentences on what was excluded or decided.

    Examples
    --------
    >>> from qlab.evidence import Comparison
    >>> labels = ["a", "b"] * 20
    >>> comparison = Comparison.from_predictions(labels, {"model": labels, "guess": ["a"] * 40})
    >>> comparison.verdict, comparison.gain("guess").value
    ('helps', 0.5)
    """

    scores: pd.DataFrame
    measure: Measure = ACCURACY
    cases: str = "cases"
    controls: tuple[str, ...] = ()
    held_out: bool = True
    selected_method: str | None = None
    details: pd.DataFrame | None = None
    predictions: pd.DataFrame | None = None
    model: Any = None
    step_parameter: str = ""
    steps: Mapping[Any, Comparison] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def from_predictions(cls, labels: Any, predictions: Mapping[str, Any], **fields: Any) -> Self:
        """Compare classifiers by whether each prediction equals its label.

        Parameters
        ----------
        labels : array-like of shape (n_cases,)
            The true classes.
        predictions : mapping of str to array-like of shape (n_cases,)
            The predicted classes by method, the candidate first. A missing prediction counts as
            incorrect.
        **fields
            Other attributes of the comparison.

        Returns
        -------
        Comparison
            A comparison with boolean ``scores``, and with ``predictions``.
        """
        table = pd.DataFrame(
            {name: list(values) for name, values in {"label": labels, **predictions}.items()}
        )
        table = table.astype(object).fillna(NO_CLASS)
        return cls(table[[*predictions]].eq(table["label"], axis=0), predictions=table, **fields)

    @classmethod
    def from_table(cls, table: pd.DataFrame, measure: Measure = ACCURACY, **fields: Any) -> Self:
        """Create a comparison from a long-format table, such as the result of a sweep.

        Parameters
        ----------
        table : DataFrame
            Has the column ``method``, and either a column named after ``measure`` or the columns
            ``label`` and ``prediction``. Every method must list its cases in the same order. The
            first method is the candidate.
        measure : Measure, optional
            The measure of the score column. By default accuracy.
        **fields
            Other attributes of the comparison.

        Returns
        -------
        Comparison
            The paired scores.
        """
        rows_by_method = dict(iter(table.groupby("method", sort=False)))
        if measure.name not in table:
            predictions = {name: rows["prediction"] for name, rows in rows_by_method.items()}
            return cls.from_predictions(
                next(iter(rows_by_method.values()))["label"], predictions, **fields
            )
        scores = {name: rows[measure.name].to_numpy() for name, rows in rows_by_method.items()}
        return cls(pd.DataFrame(scores), measure, **fields)

    @classmethod
    def from_groups(
        cls, table: pd.DataFrame, by: str, *args: Any, **fields: Any
    ) -> dict[Any, Self]:
        """Create one comparison for each group of a table's rows.

        Parameters
        ----------
        table : DataFrame
            See `from_table`.
        by : str
            The column to group by.
        *args, **fields
            Passed to `from_table`.

        Returns
        -------
        dict of object to Comparison
            The comparisons by value of ``by``, in order of first appearance.
        """
        groups = table.groupby(by, sort=False)
        return {value: cls.from_table(rows, *args, **fields) for value, rows in groups}

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self.measure.name

    @property
    def methods(self) -> list[str]:
        """The names of all methods, the candidate first."""
        return self.scores.columns.tolist()

    @property
    def candidate(self) -> str:
        """The name of the method under evaluation."""
        return self.methods[0]

    @property
    def baselines(self) -> list[str]:
        """The names of the methods that the candidate must beat. Controls are excluded."""
        return [method for method in self.methods[1:] if method not in self.controls]

    @property
    def best(self) -> str:
        """The method to use: ``selected_method`` if set, and else the one with the best score."""
        gains = {method: self.gain(method).value for method in self.baselines}
        # The gain over a baseline with zero error is NaN, and that baseline is the best.
        sort_keys = {method: np.nan_to_num(gain, nan=-np.inf) for method, gain in gains.items()}
        return self.selected_method or min(
            [self.candidate, *sort_keys], key=lambda method: sort_keys.get(method, 0)
        )

    @property
    def verdict(self) -> Verdict:
        """One of "helps", "does not help" and "cannot tell".

        The candidate helps if it beats every baseline, and does not if a baseline beats it. To beat
        is to have a gain whose 95 % interval excludes zero.
        """
        gains = [self.gain(baseline) for baseline in self.baselines]
        if gains and all(gain.low > 0 for gain in gains):
            return "helps"
        is_beaten = any(gain.high < 0 or np.isnan(gain.value) for gain in gains)
        return "does not help" if is_beaten else "cannot tell"

    def score(self, method: str | None = None) -> Estimate:
        """Return a method's metric.

        Parameters
        ----------
        method : str, optional
            By default the candidate.

        Returns
        -------
        Estimate
            The metric with its 95 % interval.
        """
        return self.measure.estimate_metric(self._get_scores(method))

    def gain(self, baseline: str, method: str | None = None) -> Estimate:
        """Return a method's paired gain over a baseline.

        Parameters
        ----------
        baseline : str
            The method to compare with.
        method : str, optional
            By default the candidate.

        Returns
        -------
        Estimate
            The gain, positive if ``method`` is better. Its 95 % interval is NaN unless ``held_out``
            is true.
        """
        estimate = self.measure.gain(self._get_scores(method), self._get_scores(baseline))
        return estimate if self.held_out else Estimate(estimate.value, np.nan, np.nan)

    def between(self, method: str, *baselines: str) -> Self:
        """Select another candidate, or a subset of the baselines.

        Parameters
        ----------
        method : str
            The new candidate.
        *baselines : str
            The methods to compare it with.

        Returns
        -------
        Comparison
            These methods' scores, without ``controls``, ``selected_method`` or ``steps``.
        """
        for name in (method, *baselines):
            check_choice("method", name, self.methods)
        scores = self.scores[[method, *baselines]]
        return replace(self, scores=scores, controls=(), selected_method=None, steps={})

    def table(self) -> pd.DataFrame:
        """Tabulate each method's metric and the candidate's gain over it.

        Returns
        -------
        DataFrame
            The columns ``method``, the metric with its 95 % interval ``low`` and ``high``, and
            ``gain``, ``gain_low``, ``gain_high`` and ``p``. For classifiers, ``balanced`` is the
            balanced accuracy. If there are ``steps``, their tables are stacked.
        """
        if self.steps:
            return stack_tables(self.steps, self.step_parameter)
        rows = []
        for method in self.methods:
            score = self.score(method)
            gain = (
                Estimate.from_exact_value(np.nan) if method == self.candidate else self.gain(method)
            )
            rows.append((method, score.value, score.low, score.high, *vars(gain).values()))
        columns = ["method", self.metric, "low", "high", "gain", "gain_low", "gain_high", "p"]
        table = pd.DataFrame(rows, columns=columns)
        if self.predictions is not None and self.metric != "balanced accuracy":
            table["balanced"] = [
                self.by_class(method).at["average", "recall"] for method in self.methods
            ]
        return table if self.details is None else table.join(self.details, on="method")

    def confusion(self, method: str | None = None) -> pd.DataFrame:
        """Return a classifier's confusion matrix.

        Parameters
        ----------
        method : str, optional
            By default the candidate.

        Returns
        -------
        DataFrame
            The number of cases by label (rows) and prediction (columns).
        """
        counts = pd.crosstab(*self._get_labels_and_predictions(method))
        order = sorted({*counts.index, *counts.columns}, key=lambda name: (name == NO_CLASS, name))
        return counts.reindex(columns=order, fill_value=0).rename_axis(index="label", columns=None)

    def by_class(self, method: str | None = None) -> pd.DataFrame:
        """Return a classifier's precision, recall and F score for each class.

        Parameters
        ----------
        method : str, optional
            By default the candidate.

        Returns
        -------
        DataFrame
            One row per class, and their unweighted mean in the row "average".
        """
        labels, predictions = self._get_labels_and_predictions(method)
        classes = pd.Index(sorted(set(labels)))
        codes = (classes.get_indexer(values) for values in (labels, predictions))
        metrics = precision_recall_fscore_support(
            *codes, labels=range(len(classes)), average=None, zero_division=0
        )
        table = pd.DataFrame(
            dict(zip(("precision", "recall", "F"), metrics, strict=False)), classes
        )
        return pd.concat([table, table.mean().to_frame("average").T]).rename_axis("class")

    def _get_scores(self, method: str | None) -> np.ndarray:
        check_choice("method", method or self.candidate, self.methods)
        return self.scores[method or self.candidate].to_numpy(float)

    def _get_labels_and_predictions(self, method: str | None) -> tuple[np.ndarray, np.ndarray]:
        if self.predictions is None:
            raise TypeError(f"This comparison of {self.metric} has no class predictions.")
        predictions = self.predictions[method or self.candidate]
        return self.predictions["label"].to_numpy(), predictions.to_numpy()

    def __repr__(self) -> str:
        return f"{self.candidate}: {self.verdict}\n{self.table().to_string(index=False, na_rep='')}"

    def _repr_html_(self) -> str:
        return self.table().to_html(index=False, na_rep="", float_format="{:.4g}".format)


def stack_tables(results: Mapping[Any, Comparison], name: str) -> pd.DataFrame:
    """Concatenate the tables of several comparisons.

    Parameters
    ----------
    results : mapping of object to Comparison
        The comparisons by key.
    name : str
        The name of a new first column, which holds the keys.

    Returns
    -------
    DataFrame
        The rows of each `Comparison.table`.
    """
    tables = {key: result.table() for key, result in results.items()}
    return pd.concat(tables, names=[name]).droplevel(-1).reset_index()
