"""Order effects as changes of a proportion in percentage points, with 95 % intervals."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import special

from qlab import stats
from qlab._utils.errors import QlabError, check_choice, format_items
from qlab.data._table import as_list
from qlab.hsm._io import TablesLike, as_tables
from qlab.hsm._tables import Order

SHIFT_COLUMNS = ["question", "answer", "after", "points", "low", "high", "p"]


def shifts(tables: TablesLike) -> pd.DataFrame:
    """Compute the `contrast` of each answer to each question after each other question.

    Earlier questions that always occur together are confounded, so they share a row. Only the
    second level of a binary question is listed. The intervals are not corrected for multiplicity.

    Parameters
    ----------
    tables : Tables, path or DataFrame
        The data.

    Returns
    -------
    DataFrame
        The columns ``question``, ``answer``, ``after``, the shift in ``points``, its 95 % interval
        from ``low`` to ``high``, and ``p``.
    """
    tables, rows = as_tables(tables), []
    for question, levels in tables.levels.items():
        moments = tables.compute_moments([question])
        splits: dict[tuple[Order, ...], list[str]] = {}
        for other in tables.variables:
            if (
                0
                < len(later_orders := _select_preceded_orders(moments, question, [other]))
                < len(moments)
            ):
                splits.setdefault(later_orders, []).append(other)
        for later_orders, earlier_questions in splits.items():
            for answer in levels[1:] if len(levels) == 2 else levels:
                estimate = _estimate_difference(moments, later_orders, np.isin(levels, answer))
                rows.append(
                    (question, answer, ", ".join(earlier_questions), *vars(estimate).values())
                )
    return pd.DataFrame(rows, columns=SHIFT_COLUMNS)


def contrast(
    tables: TablesLike, question: str, answers: str | Sequence[str], after: str | Sequence[str]
) -> stats.Estimate:
    """Estimate how much the proportion of ``answers`` rises after other questions.

    Respondents who were asked all of ``after`` before ``question`` are compared with the others who
    were asked it. The interval is Agresti and Caffo's (2000), with the variance of a weighted
    proportion.

    Parameters
    ----------
    tables : Tables, path or DataFrame
        The data.
    question : str
        The question whose answers are compared.
    answers : str or sequence of str
        The levels of ``question`` to pool.
    after : str or sequence of str
        The earlier questions.

    Returns
    -------
    Estimate
        The difference in percentage points, with its 95 % interval and p-value.
    """
    tables, answers, after = as_tables(tables), as_list(answers), as_list(after)
    for name in (question, *after):
        check_choice("variable", name, tables.levels)
    for answer in answers:
        check_choice(f"level of {question}", answer, tables.levels[question])
    is_selected, moments = (
        np.isin(tables.levels[question], answers),
        tables.compute_moments([question]),
    )
    if is_selected.all() or not is_selected.any() or not after:
        raise QlabError(
            f"A contrast needs some answers to {question!r}, but not all, and an earlier question;"
            f" got answers={answers!r} and after={after!r}."
        )
    if (
        not 0
        < len(later_orders := _select_preceded_orders(moments, question, after))
        < len(moments)
    ):
        raise QlabError(
            f"{question!r} is {'always' if later_orders else 'never'} asked after"
            f" {format_items(after)}, so there is no contrast. Set after to questions that precede"
            " it in only some orders."
        )
    return _estimate_difference(moments, later_orders, is_selected)


def _select_preceded_orders(
    orders: Collection[Order], question: str, after: list[str]
) -> tuple[Order, ...]:
    return tuple(order for order in orders if {*after} <= {*order[: order.index(question)]})


def _estimate_difference(
    moments: dict[Order, np.ndarray], later_orders: tuple[Order, ...], is_selected: np.ndarray
) -> stats.Estimate:
    value = center = variance = 0.0
    for sign, orders in (
        (100, later_orders),
        (-100, [order for order in moments if order not in later_orders]),
    ):
        counts, squared_weights = (
            sum(moments[order] for order in orders) @ np.c_[is_selected, ~is_selected]
        )
        proportions = (counts + 1) / (counts.sum() + 2)
        value, center = value + sign * counts[0] / counts.sum(), center + sign * proportions[0]
        variance += (squared_weights + 1) @ (sign * (1 - proportions) / (counts.sum() + 2)) ** 2
    half_width = special.ndtri((1 + stats.CONFIDENCE_LEVEL) / 2) * variance**0.5
    p = 2 * special.ndtr(-abs(center) / variance**0.5)
    return stats.Estimate(*map(float, (value, center - half_width, center + half_width, p))).clip(
        -100, 100
    )
