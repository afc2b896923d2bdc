"""The innermost loop of a matrix product, written as LLVM vector instructions.

BLAS wants its rows copied side by side first, which for a sparse convolution costs as much as multiplying them.
This loop reads each row where it lies. It works on 32-bit words: a float32, or an int32 that holds two bfloat16.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_FEATURES = (binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
NATIVE_BF16 = "+avx512bf16" in _FEATURES
SUITS_PROCESSOR = "+avx2" in _FEATURES
"""Whether this is a processor that the loop was written and timed for. Others multiply with plain torch."""

LANES = 16
TILE_ROWS = 6
MAX_VECTORS = 4 if "+avx512f" in _FEATURES else 1
"""A tile is TILE_ROWS × (LANES × vectors) sums, as many as the processor's registers hold."""

_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)


def _call(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(_FLOATS, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _add_float_products(builder: ir.IRBuilder, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return _call(builder, "llvm.fmuladd.v16f32", builder.bitcast(a, _FLOATS), builder.bitcast(b, _FLOATS), sums)


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_BFLOATS = ir.VectorType(_BFloat(), 2 * LANES)


def _add_pair_products(builder: ir.IRBuilder, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    if NATIVE_BF16:
        a, b = builder.bitcast(a, _BFLOATS), builder.bitcast(b, _BFLOATS)
        return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums, a, b)
    shift, mask = _WORDS([16] * LANES), _WORDS([-65536] * LANES)
    sums = _add_float_products(builder, sums, builder.and_(a, mask), builder.and_(b, mask))
    return _add_float_products(builder, sums, builder.shl(a, shift), builder.shl(b, shift))


def _emit_tile(
    builder: ir.IRBuilder, add_products: Any, vectors: int, sums: list, a: list, b: Any, loop: tuple
) -> None:
    a_step, b_step, steps = loop

    def vector_at(row: ir.Value, vector: int, kind: ir.Type) -> ir.Value:
        return builder.bitcast(builder.gep(row, [_WORD(vector * LANES)]), kind.as_pointer())

    homes = [[vector_at(row, vector, _FLOATS) for vector in range(vectors)] for row in sums]
    registers = [[cgutils.alloca_once_value(builder, builder.load(home, align=4)) for home in row] for row in homes]
    with cgutils.for_range(builder, steps) as step:
        b_row = builder.gep(b, [builder.mul(step.index, b_step)])
        columns = [builder.load(vector_at(b_row, vector, _WORDS), align=4) for vector in range(vectors)]
        for a_row, row in zip(a, registers, strict=True):
            word = builder.load(builder.gep(a_row, [builder.mul(step.index, a_step)]))
            first_lane = builder.insert_element(_WORDS(None), word, _WORD(0))
            every_lane = builder.shuffle_vector(first_lane, first_lane, _WORDS(None))
            for column, register in zip(columns, row, strict=True):
                builder.store(add_products(builder, builder.load(register), every_lane, column), register)
    for home_row, row in zip(homes, registers, strict=True):
        for home, register in zip(home_row, row, strict=True):
            builder.store(builder.load(register), home, align=4)


@intrinsic
def add_tile(
    _: Any, sums: Any, sums_at: Any, a: Any, a_at: Any, a_step: Any, b: Any, b_step: Any, steps: Any, vectors: Any
) -> Any:
    """For each of TILE_ROWS rows r, and each column c below LANES × vectors, over flat positions:

    sums[sums_at[r] + c] += Σ a[a_at[r] + s × a_step] × b[s × b_step + c], over s below `steps`.
    """
    signature = types.void(sums, sums_at, a, a_at, types.intp, b, types.intp, types.intp, types.intp)
    add_products = _add_float_products if b.dtype == types.float32 else _add_pair_products

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list) -> None:
        def start_of(position: int) -> ir.Value:
            return context.make_array(signature.args[position])(context, builder, args[position]).data

        def rows_of(position: int) -> list[ir.Value]:
            base, offsets = builder.bitcast(start_of(position), _WORD.as_pointer()), start_of(position + 1)
            return [builder.gep(base, [builder.load(builder.gep(offsets, [_WORD(row)]))]) for row in range(TILE_ROWS)]

        operands = rows_of(0), rows_of(2), builder.bitcast(start_of(5), _WORD.as_pointer())
        for vectors in range(1, MAX_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", args[8], args[8].type(vectors))):
                _emit_tile(builder, add_products, vectors, *operands, (args[4], args[6], args[7]))

    return signature, emit


@intrinsic
def pack_lanes(_: Any, rows: Any, low_at: Any, high_at: Any, words: Any, words_at: Any) -> Any:
    """Copy LANES float32 from the flat position `low_at` of `rows` into `words`.

    From bfloat16, interleave them with those at `high_at`, or with zeros if that is negative.
    """
    signature = types.void(rows, types.intp, types.intp, words, types.intp)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list) -> None:
        def vector_at(array: int, position: ir.Value, kind: ir.Type) -> ir.Value:
            start = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.bitcast(builder.gep(start, [position]), kind.as_pointer())

        def halves_at(position: ir.Value) -> ir.Value:
            return builder.zext(builder.load(vector_at(0, position, _HALVES), align=2), _WORDS)

        if rows.dtype == types.float32:
            packed = builder.load(vector_at(0, args[1], _WORDS), align=4)
        else:
            is_paired = builder.icmp_signed(">=", args[2], args[2].type(0))
            high = builder.shl(halves_at(builder.select(is_paired, args[2], args[1])), _WORDS([16] * LANES))
            packed = builder.or_(halves_at(args[1]), builder.select(is_paired, high, _WORDS(None)))
        builder.store(packed, vector_at(3, args[4], _WORDS), align=4)

    return signature, emit
