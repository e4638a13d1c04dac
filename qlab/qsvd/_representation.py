"""A fitted method: the coordinates of a table's rows, and their stability under resampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from qlab._utils.errors import QlabError, format_items
from qlab._utils.notes import set_notes
from qlab._utils.progress import track_progress
from qlab.data._matrix import to_float_array
from qlab.qsvd import _holdout, _profiles, baselines

RESAMPLE_COUNT, MAX_RESAMPLED_ROWS = 10, 500
DISPLACEMENT_QUANTILE = 0.9


@dataclass(frozen=True, eq=False)
class Representation:
    """A decomposition that was fitted to probability profiles.

    Attributes
    ----------
    method : str
        The method's name.
    K : int
        The rank setting of the method.
    transformer : estimator
        The fitted scikit-learn transformer.
    columns : Index
        The columns of the training data.
    """

    method: str
    K: int
    transformer: Any
    columns: pd.Index

    def transform(self, table: Any) -> pd.DataFrame:
        """Compute the coordinates of a table's rows.

        Parameters
        ----------
        table : DataFrame, array-like or sparse matrix
            Non-negative values. Columns are matched by name: missing ones are filled with zeros,
            and unknown ones are dropped.

        Returns
        -------
        DataFrame
            Columns x1, x2, …, with ``attrs["notes"]``. A row that is zero in ``columns`` is NaN.
        """
        table, notes = self._align_columns(table)
        is_nonzero = table.to_numpy().any(axis=1)
        if len(zero_rows := table.index[~is_nonzero]):
            description = f"{len(zero_rows):,} row(s) hold only zeros in the fitted columns"
            notes.append(f"{description}, and are left blank: {format_items(zero_rows, 5)}.")
        coordinates = pd.DataFrame(self._encode_rows(table[is_nonzero]), np.flatnonzero(is_nonzero))
        coordinates = coordinates.reindex(range(len(table))).set_axis(table.index)
        return set_notes(coordinates.rename(columns=lambda index: f"x{index + 1}"), notes)

    def instability(self, table: Any, seed: int = 0) -> pd.Series:
        """Measure how far each row's coordinates move when its counts are resampled.

        The instability is the 90th percentile of the displacement in 10 multinomial resamples,
        divided by the median distance between two rows.

        Parameters
        ----------
        table : DataFrame, array-like or sparse matrix
            Counts, with columns as for `transform`.
        seed : int, default=0
            The seed of the resamples.

        Returns
        -------
        Series
            The instability of at most 500 evenly spaced rows, and NaN for the others. All values
            are NaN unless ``table`` holds counts.
        """
        table, _ = self._align_columns(table)
        rows, ratios = np.flatnonzero(table.to_numpy().any(axis=1)), np.full(len(table), np.nan)
        rows = rows[:: len(rows) // MAX_RESAMPLED_ROWS + 1]
        counts, rng = table.to_numpy()[rows], np.random.default_rng(seed)
        coordinates, totals, displacements = self._encode_rows(counts), counts.sum(axis=1), []
        distances = pdist(np.hstack([coordinates.real, coordinates.imag]))
        if _holdout.is_count_data(counts) and distances.any():
            with track_progress(RESAMPLE_COUNT, "Resampling counts") as advance:
                for _ in range(RESAMPLE_COUNT):
                    resampled = rng.multinomial(totals.astype(np.int64), counts / totals[:, None])
                    displacements.append(
                        np.linalg.norm(self._encode_rows(resampled) - coordinates, axis=1)
                    )
                    advance(1)
            ratios[rows] = np.quantile(displacements, DISPLACEMENT_QUANTILE, axis=0) / np.median(
                distances[distances > 0]
            )
        return pd.Series(ratios, table.index, name="instability")

    def _encode_rows(self, values: Any) -> np.ndarray:
        blocks = _profiles.iterate_blocks(_profiles.to_profiles(values))
        return np.vstack([baselines.encode_profiles(self.transformer, block) for block in blocks])

    def _align_columns(self, table: Any) -> tuple[pd.DataFrame, list[str]]:
        if not isinstance(table, pd.DataFrame):
            table = pd.DataFrame(_profiles.to_dense(table))
        name = table.attrs.get("name", "The table")
        table = pd.DataFrame(to_float_array(table, name), table.index, table.columns)
        if table.columns.equals(self.columns):
            return table, []
        if not (table.columns.is_unique and self.columns.is_unique):
            raise QlabError(
                f"{name} cannot be aligned: column names must be unique, but some repeat."
            )
        matched, notes = table.reindex(columns=self.columns, fill_value=0), []
        if not matched.to_numpy().any():
            raise QlabError(
                f"{name} has no non-zero value in the columns {format_items(self.columns, 3)}."
            )
        if len(unknown_columns := table.columns.difference(self.columns, sort=False)):
            dropped_percent = 100 * table[unknown_columns].to_numpy().sum() / table.to_numpy().sum()
            description = (
                f"{len(unknown_columns):,} new column(s), left out with {dropped_percent:.3g} % of"
                " its counts"
            )
            notes.append(f"{name} has {description}: {format_items(unknown_columns, 5)}.")
        if len(missing_columns := self.columns.difference(table.columns, sort=False)):
            notes.append(
                f"{name} lacks {len(missing_columns):,} column(s), now zero:"
                f" {format_items(missing_columns, 5)}."
            )
        return matched, notes
