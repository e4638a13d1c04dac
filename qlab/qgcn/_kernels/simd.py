"""SIMD intrinsics on float32 vectors for numba kernels.

Without them, the compiler stores a row's accumulator to memory after every term. An explicit LLVM
vector stays in registers, and LLVM splits it to fit the processor's register width. No function
checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

# numba supplies the first argument of each intrinsic, which type checkers cannot infer.
_intrinsic: Callable[[Any], Any] = intrinsic(prefer_literal=True)


class Float32Vector(types.Type):
    """The numba type of a vector of ``lane_count`` float32 values."""

    def __init__(self, lane_count: int) -> None:
        self.llvm_type = ir.VectorType(ir.FloatType(), lane_count)
        super().__init__(f"Float32Vector({lane_count})")


@register_model(Float32Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Float32Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


@_intrinsic
def make_zeros(_typing_context: Any, lane_count: Any) -> Any:
    """Return a vector of zeros; ``lane_count`` must be a compile-time constant."""
    vector = Float32Vector(lane_count.literal_value)
    return vector(lane_count), lambda *_: vector.llvm_type(None)


@_intrinsic
def load_vector(_typing_context: Any, array: Any, offset: Any, lane_count: Any) -> Any:
    """Return ``array.flat[offset : offset + lane_count]`` for a constant ``lane_count``."""
    vector = Float32Vector(lane_count.literal_value)

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(
            _get_vector_pointer(context, builder, array, arguments, vector), align=4
        )

    return vector(array, types.int64, lane_count), generate_code


@_intrinsic
def store_vector(_typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write ``vector`` to ``array.flat``, starting at ``offset``."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _get_vector_pointer(context, builder, array, arguments, vector), align=4
        )

    return types.void(array, types.int64, vector), generate_code


@_intrinsic
def add_scaled(_typing_context: Any, total: Any, factor: Any, term: Any) -> Any:
    """Return total + factor · term for a scalar ``factor``."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        inserted = builder.insert_element(total.llvm_type(None), arguments[1], ir.IntType(32)(0))
        broadcast_mask = ir.VectorType(ir.IntType(32), total.llvm_type.count)(None)
        factors = builder.shuffle_vector(inserted, inserted, broadcast_mask)
        product = builder.fmul(factors, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, types.float32, term), generate_code


@_intrinsic
def accumulate_vector(_typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add ``vector`` to ``array.flat``, starting at ``offset``."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _get_vector_pointer(context, builder, array, arguments, vector)
        builder.store(builder.fadd(builder.load(address, align=4), arguments[2]), address, align=4)

    return types.void(array, types.int64, vector), generate_code


@_intrinsic
def compute_dot(_typing_context: Any, first: Any, second: Any) -> Any:
    """Return the dot product of two vectors, by pairwise summation."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        terms = builder.fmul(*arguments, flags=["contract"])
        while half := terms.type.count // 2:
            mask_type = ir.VectorType(ir.IntType(32), half)
            masks = (mask_type(list(range(start, start + half))) for start in (0, half))
            halves = [builder.shuffle_vector(terms, terms, mask) for mask in masks]
            terms = builder.fadd(*halves, flags=["contract"])
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float32(first, second), generate_code


@_intrinsic
def select_positive(_typing_context: Any, signs: Any, vector: Any) -> Any:
    """Return ``vector`` where ``signs`` is positive, and zero elsewhere."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zero = vector.llvm_type(None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), arguments[1], zero)

    return vector(signs, vector), generate_code


@_intrinsic
def select_by_bits(_typing_context: Any, word: Any, vector: Any) -> Any:
    """Return a 64-lane ``vector`` where the lane's bit in ``word`` is 1, and zero elsewhere."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), 64))
        return builder.select(flags, arguments[1], vector.llvm_type(None))

    return vector(types.uint64, vector), generate_code


@_intrinsic
def count_trailing_zeros(_typing_context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of ``word``, which must not be zero."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return word(word), generate_code


@_intrinsic
def prefetch_line(_typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch the cache line of ``array.flat[offset]``; ``offset`` may be out of bounds."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], function_type)
        address = builder.bitcast(
            _get_vector_pointer(context, builder, array, arguments, Float32Vector(1)), byte_pointer
        )
        # The flags mean: read access, highest temporal locality, data cache.
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, types.int64), generate_code


def _get_vector_pointer(
    context: Any, builder: Any, array: Any, arguments: Any, vector: Float32Vector
) -> Any:
    start = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), vector.llvm_type.as_pointer())
