"""Receptive fields: the submatrices of Ã and X on which the logits of some nodes depend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from qlab.qgcn._kernels import blocked_csr
from qlab.qgcn._kernels.blocked_csr import BlockedCsrMatrix
from qlab.qgcn._kernels.operations import CsrMatrix
from qlab.qgcn._networks.perceptron import Perceptron
from qlab.qgcn._propagation import CompressedMatrix

# The blocked format is faster if rows are long and not scattered over too many column panels.
MIN_BLOCKED_ROW_LENGTH, MIN_BLOCKED_DENSITY = 64, 0.002
# A slice with a larger fraction of the entries is not worth building; the full matrix is reused.
MAX_SLICE_FRACTION = 0.95
# The node indices of the input, hidden and output layers.
LayerNodes = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class CompressedSubmatrix:
    """A submatrix of a `CompressedMatrix`, as expansion · core · aggregation + diagonal."""

    aggregation: CsrMatrix
    core: CsrMatrix | BlockedCsrMatrix
    expansion: CsrMatrix
    diagonal: CsrMatrix

    def matmul(self, dense: np.ndarray) -> np.ndarray:
        """Return self @ dense."""
        output = self.expansion.matmul(self.core.matmul(self.aggregation.matmul(dense)))
        self.diagonal.add_matmul(dense, output)
        return output


Submatrix = CsrMatrix | BlockedCsrMatrix | CompressedSubmatrix


class Operator:
    """A symmetric Ã with a non-zero diagonal, which provides submatrices in the fastest format."""

    def __init__(self, matrix: sparse.csr_array | CompressedMatrix) -> None:
        self.matrix = CompressedMatrix.from_matrix(matrix)
        core, self.nodes = self.matrix.core, np.arange(len(self.matrix.diagonal))
        self._groups = np.arange(core.shape[0])
        min_row_length = max(MIN_BLOCKED_ROW_LENGTH, MIN_BLOCKED_DENSITY * len(self._groups))
        has_long_rows = core.nnz >= min_row_length * len(self._groups)
        self._row_slots = blocked_csr.group_similar_rows(core) if has_long_rows else None

    def find_layer_nodes(
        self, outputs: np.ndarray, extra_hidden: np.ndarray | None = None
    ) -> LayerNodes:
        """Return the receptive field of ``outputs``, with ``extra_hidden`` in its hidden layer."""
        hidden = self._find_neighbors(outputs)
        hidden = hidden if extra_hidden is None else np.union1d(hidden, extra_hidden)
        return self._find_neighbors(hidden), hidden, outputs

    def get_submatrix(self, targets: np.ndarray, sources: np.ndarray) -> Submatrix:
        """Return the submatrix with the rows ``targets`` and the columns ``sources``."""
        membership = self.matrix.membership
        if len(self._groups) == len(self.nodes):
            is_full = all(np.array_equal(nodes, self.nodes) for nodes in (targets, sources))
            return self._full_core if is_full else self._slice_core(targets, sources)
        rows, columns = (np.unique(membership.indices[nodes]) for nodes in (targets, sources))
        lengths = np.diff(self.matrix.core.indptr)
        if min(lengths[rows].sum(), lengths[columns].sum()) > MAX_SLICE_FRACTION * lengths.sum():
            core, rows, columns = self._full_core, self._groups, self._groups
        else:
            core = self._slice_core(rows, columns)
        aggregation, expansion = (
            membership[sources][:, columns].T.tocsr(),
            membership[targets][:, rows],
        )
        diagonal = sparse.diags_array(self.matrix.diagonal).tocsr()[targets][:, sources]
        return CompressedSubmatrix(
            CsrMatrix.from_csr(aggregation),
            core,
            CsrMatrix.from_csr(expansion),
            CsrMatrix.from_csr(diagonal),
        )

    @cached_property
    def _full_core(self) -> CsrMatrix | BlockedCsrMatrix:
        return self._convert_format(self.matrix.core, self._groups)

    def _slice_core(self, rows: np.ndarray, columns: np.ndarray) -> CsrMatrix | BlockedCsrMatrix:
        core = self.matrix.core
        # Slicing CSR rows is cheap, whereas slicing columns reads every entry.
        if 2 * len(columns) < len(rows):
            return self._convert_format(core[columns][:, rows].T.tocsr(), rows)
        return self._convert_format(core[rows][:, columns], rows)

    def _convert_format(
        self, submatrix: sparse.csr_array, rows: np.ndarray
    ) -> CsrMatrix | BlockedCsrMatrix:
        return (
            CsrMatrix.from_csr(submatrix)
            if self._row_slots is None
            else BlockedCsrMatrix.from_csr(submatrix, self._row_slots[rows])
        )

    def _find_neighbors(self, nodes: np.ndarray) -> np.ndarray:
        indicator = np.zeros(len(self.nodes), np.float32)
        indicator[nodes] = 1
        return np.flatnonzero(self.matrix @ indicator)


class ReceptiveField:
    """The submatrices of Ã and X that map each layer of ``layer_nodes`` to the next.

    Attributes
    ----------
    first_operator, second_operator
        Ã of the first and the second layer, restricted to those nodes.
    """

    def __init__(
        self, operator: Operator, features: sparse.csr_array, layer_nodes: LayerNodes
    ) -> None:
        inputs, hidden, outputs = self._layer_nodes = layer_nodes
        self._operator, self._input_features = operator, features[inputs]
        self.first_operator, self.second_operator = (
            operator.get_submatrix(hidden, inputs),
            operator.get_submatrix(outputs, hidden),
        )

    @cached_property
    def features(self) -> CsrMatrix:
        """X in the format that dropout requires."""
        return CsrMatrix.from_csr(self._input_features)

    @cached_property
    def _evaluation_features(self) -> CsrMatrix | BlockedCsrMatrix:
        return blocked_csr.convert_to_fastest_format(self._input_features)

    @cached_property
    def first_transposed(self) -> Submatrix:
        """The submatrix that backpropagates from the hidden layer to the input."""
        inputs, hidden, _ = self._layer_nodes
        return (
            self.first_operator
            if len(inputs) == len(hidden)
            else self._operator.get_submatrix(inputs, hidden)
        )

    @cached_property
    def second_transposed(self) -> Submatrix:
        """The submatrix that backpropagates from the output to the hidden layer."""
        return self._operator.get_submatrix(*self._layer_nodes[1:])

    def compute_logits(self, weights: Perceptron) -> np.ndarray:
        """Return the logits of the output nodes, without dropout or perturbation."""
        hidden = self.first_operator.matmul(
            self._evaluation_features.matmul(weights.hidden_weights.value)
        )
        return self.second_operator.matmul(weights.compute_output(hidden))
