"""A *strip*: one float64 for each row of a tile, held in vector registers.

Left to itself, LLVM keeps a tile's predictors in memory and cannot prefetch inside a loop that it vectorises.
These few operations fix both. LLVM splits a strip into whatever vectors the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gddist.core.arrays import TILE_ROWS

PARTIAL_SUMS = 8  # a dot product is left as this many sums, which are added up once per block

SQUARE = 8  # the side of the squares that a tile is transposed in

_CACHE_LINE = 64
_INDEX = ir.IntType(32)
_STRIP = ir.VectorType(ir.DoubleType(), TILE_ROWS)
_INTERLEAVINGS = [
    ir.Constant(ir.VectorType(_INDEX, SQUARE), [half + n // 2 + n % 2 * SQUARE for n in range(SQUARE)])
    for half in (0, SQUARE // 2)
]
_FUSABLE = ("contract",)

StripType = type("StripType", (types.Type,), {"__module__": __name__})
_strip = StripType("Strip")
register_model(StripType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _STRIP))


def _operation(typed: Callable[..., Any]) -> Callable[..., Any]:
    operation: Callable[..., Any] = intrinsic(typed)
    return operation


def _row(context: Any, builder: Any, signature: Any, arguments: Any, length: int = TILE_ROWS) -> Any:
    """A pointer to row `arguments[1]` of the C-ordered array `arguments[0]`, whose rows have `length` values."""
    kind = signature.args[0]
    data = (
        arguments[0]
        if isinstance(kind, types.CPointer)
        else context.make_array(kind)(context, builder, arguments[0]).data
    )
    rows = builder.bitcast(data, ir.VectorType(context.get_data_type(kind.dtype), length).as_pointer())
    return builder.gep(rows, [arguments[1]], inbounds=True)


def _lanes(builder: Any, vector: Any, picked: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(picked)), list(picked)))


def _spread(builder: Any, number: Any) -> Any:
    return _lanes(builder, builder.insert_element(_STRIP(ir.Undefined), number, _INDEX(0)), [0] * TILE_ROWS)


def _add_parts(builder: Any, pointer: Any, *factors: Any) -> None:
    """Adds a strip, or the product of two, to PARTIAL_SUMS sums."""
    total = builder.load(pointer, align=8)
    for first in range(0, TILE_ROWS, PARTIAL_SUMS):
        parts = [_lanes(builder, strip, range(first, first + PARTIAL_SUMS)) for strip in factors]
        total = builder.fadd(total, builder.fmul(*parts, flags=_FUSABLE) if parts[1:] else parts[0], flags=_FUSABLE)
    builder.store(total, pointer, align=8)


@_operation
def load(typing: Any, array: Any, row: Any, centre: Any) -> Any:
    """array[row] − centre."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_row(context, builder, signature, arguments), align=4)
        widened = values if values.type == _STRIP else builder.fpext(values, _STRIP)
        return builder.fsub(widened, _spread(builder, arguments[2]))

    return _strip(array, types.intp, types.float64), generate


@_operation
def store(typing: Any, array: Any, row: Any, strip: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, strip), generate


@_operation
def plus_scaled(typing: Any, total: Any, strip: Any, factor: Any) -> Any:
    """total + strip · factor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], _spread(builder, arguments[2]), flags=_FUSABLE)
        return builder.fadd(arguments[0], product, flags=_FUSABLE)

    return _strip(total, strip, types.float64), generate


@_operation
def add_dot(typing: Any, sums: Any, row: Any, a: Any, b: Any) -> Any:
    """Adds a · b to the PARTIAL_SUMS values of sums[row]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _add_parts(builder, _row(context, builder, signature, arguments, PARTIAL_SUMS), *arguments[2:])

    return types.void(sums, types.intp, a, b), generate


@_operation
def add_powers(typing: Any, zeroth: Any, first: Any, second: Any, row: Any, strip: Any, weight: Any) -> Any:
    """As `add_dot`, adds weight · stripⁿ to the row of each array, leaving out NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        present = builder.fcmp_ordered("ord", arguments[4], arguments[4])
        values, term = (builder.select(present, strip, _STRIP(None)) for strip in arguments[4:])
        for n in range(3):
            pointer = _row(context, builder, signature, (arguments[n], arguments[3]), PARTIAL_SUMS)
            _add_parts(builder, pointer, term)
            term = builder.fmul(term, values, flags=_FUSABLE)

    return types.void(zeroth, first, second, types.intp, strip, weight), generate


@_operation
def add_run(typing: Any, into: Any, source: Any, first: Any, length: Any) -> Any:
    """into[first : first + length] += source[first : first + length], in one step. `length` is a constant."""
    if not isinstance(length, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        run = ir.VectorType(ir.DoubleType(), length.literal_value).as_pointer()
        starts = [
            context.make_array(kind)(context, builder, arguments[n]).data for n, kind in enumerate((into, source))
        ]
        target, origin = (builder.bitcast(builder.gep(start, [arguments[2]]), run) for start in starts)
        builder.store(builder.fadd(builder.load(target, align=8), builder.load(origin, align=8)), target, align=8)

    return types.void(into, source, types.intp, length), generate


@_operation
def store_transposed(typing: Any, into: Any, row: Any, column: Any, source: Any) -> Any:
    """into[row : row + TILE_ROWS, column : column + SQUARE] = source[column : column + SQUARE].T"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, origin = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 3))
        width, index = builder.extract_value(target.shape, 1), arguments[1].type
        run = ir.VectorType(ir.DoubleType(), SQUARE).as_pointer()

        def at(array: Any, line: Any, lines_on: int, length: Any, place: Any) -> Any:
            start = builder.add(builder.mul(builder.add(line, index(lines_on)), length), place)
            return builder.bitcast(builder.gep(array.data, [start]), run)

        for first in range(0, TILE_ROWS, SQUARE):
            lines = [
                builder.load(at(origin, arguments[2], n, index(TILE_ROWS), index(first)), align=8)
                for n in range(SQUARE)
            ]
            for _ in range(SQUARE.bit_length() - 1):  # so many perfect shuffles make a transpose
                pairs = zip(lines[: SQUARE // 2], lines[SQUARE // 2 :], strict=True)
                lines = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in _INTERLEAVINGS]
            for n, line in enumerate(lines):
                builder.store(line, at(target, arguments[1], first + n, width, arguments[2]), align=8)

    return types.void(into, types.intp, types.intp, source), generate


@_operation
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Asks for array[row] to be brought into cache. A row past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(_row(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for byte in range(0, TILE_ROWS * array.dtype.bitwidth // 8, _CACHE_LINE):
            builder.call(function, [builder.gep(start, [_INDEX(byte)]), _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), generate
