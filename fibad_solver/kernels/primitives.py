"""What kernels are written in: array types, the decorators, LLVM intrinsics that numba lacks, records and bit rows.

Compiled code has no reference counting, which would cost an atomic operation per array and call. It therefore cannot
allocate or return arrays, or assign one slice to another: the caller passes every buffer.

A *bit row* is an array of uint64 in which bit `i & 63` of word `i >> 6` represents element i. For words, use `ZERO`,
`ONE` and `ALL_ONES`, because numba infers float64 for a variable that is assigned both `0` and a uint64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import NDArray

from fibad_solver.kernels.numba_internals import create_dispatcher

Words = NDArray[np.uint64]
Ids = NDArray[np.int32]
Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Word = np.uint64

as_unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
"""Cast a non-negative index to uint64, which removes numba's check for negative indices from a hot loop."""
as_signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Cast an index to int64, so that an inline kernel is compiled for one integer type only."""


def as_read_only(values: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Return a contiguous read-only view. numba compiles a kernel again if an argument is writable in one call only."""
    view: np.ndarray = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function that Python calls. It is compiled on first use, cached on disk, and releases the GIL."""
    return create_dispatcher(function, is_inlined=False)


def inline_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function that only kernels call. It is inlined into them."""
    return create_dispatcher(function, is_inlined=True)


_INT64 = ir.IntType(64)
_FALSE = ir.Constant(ir.IntType(1), 0)


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """Count the set bits of a word."""
    return types.int64(types.uint64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@intrinsic
def find_lowest_bit(typing_context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `word` is zero."""
    return types.int64(types.uint64), lambda _context, builder, _signature, args: builder.cttz(args[0], _FALSE)


@intrinsic
def find_highest_bit(typing_context: Any, word: Any) -> Any:
    """Return the index of the highest set bit, or -1 if `word` is zero."""
    signature = types.int64(types.uint64)
    return signature, lambda _context, builder, _signature, args: builder.sub(_INT64(63), builder.ctlz(args[0], _FALSE))


@intrinsic
def store_word(typing_context: Any, buffer: Any, offset: Any, word: Any) -> Any:
    """Write eight bytes to a byte array at an unaligned offset."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        target = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())
        builder.store(args[2], target, align=1)
        return context.get_dummy_value()

    return types.void(buffer, types.int64, types.uint64), generate_code


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` of a one-dimensional array into the CPU cache."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address, int32 = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer()), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type)
        builder.call(function, [address, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code


@intrinsic
def add_reassociated(typing_context: Any, total: Any, term: Any) -> Any:
    """Add two floats and allow reassociation, so that a summation loop can be vectorised."""
    return total(total, total), lambda _context, builder, _signature, args: builder.fadd(*args, flags=["reassoc"])


def make_set_reader(offsets_field: str, items_field: str) -> Callable[[Any, int], NDArray[np.int32]]:
    """Return an intrinsic `read_set(state, i)` for a family stored in two fields of the named tuple `state`.

    It returns `items[offsets[i]:offsets[i + 1]]` without clipping the bounds, which costs as much as reading a short
    set. An `inline_kernel` cannot do this, because it cannot return an array.
    """

    @intrinsic
    def read_set(typing_context: Any, state: Any, index: Any) -> Any:
        field_indices = state.fields.index(offsets_field), state.fields.index(items_field)

        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            offsets, items = (
                context.make_array(state[field])(context, builder, builder.extract_value(args[0], field))
                for field in field_indices
            )
            pointer = builder.gep(offsets.data, [args[1]])
            start, end = builder.load(pointer), builder.load(builder.gep(pointer, [args[1].type(1)]))
            view = context.make_array(signature.return_type)(context, builder)
            data, length = builder.gep(items.data, [start]), builder.sub(end, start)
            layout = {"shape": [length], "strides": items.strides, "itemsize": items.itemsize}
            return context.populate_array(view, data=data, meminfo=None, **layout)._getvalue()

        return state[field_indices[1]](state, types.int64), generate_code

    return read_set


Records = Any
"""A structured array. Kernels access a field as `records[i].name`.

Python code does too, except for NumPy attribute names such as `item` and `size`, which need `records[i]["size"]`.
"""
Record = Any


def allocate_records(count: int, names: str) -> Records:
    """Return `count` zeroed records with an int64 field for each space-separated name.

    >>> levels = allocate_records(2, "start end")
    >>> levels[1].end = 5
    >>> levels["end"].tolist()
    [0, 5]
    """
    return np.zeros(count, np.dtype((np.record, [(name, np.int64) for name in names.split()])))


class _BitIteratorType(types.SimpleIteratorType):
    """The result of `iter_bits` and `iter_word_bits`. A generator runs slower, and takes longer to compile."""


_BIT_ITERATOR = _BitIteratorType("bit_iterator", types.int64)


@register_model(_BitIteratorType)
class _BitIteratorModel(models.StructModel):
    """`word` has the unvisited bits of `row[index]`. The iteration ends after `row[last_index]`."""

    def __init__(self, manager: Any, iterator_type: Any) -> None:
        fields = {
            "word": types.EphemeralPointer(types.uint64),
            "index": types.EphemeralPointer(types.int64),
            "row": types.CPointer(types.uint64),
            "last_index": types.int64,
        }
        super().__init__(manager, iterator_type, list(fields.items()))


@intrinsic
def iter_bits(typing_context: Any, row: Any) -> Any:
    """Iterate over the elements of a contiguous `row` in ascending order. The caller may clear visited ones."""

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array, iterator = (
            context.make_array(row)(context, builder, args[0]),
            _create_iterator(context, builder, _INT64(0), _INT64(-1)),
        )
        iterator.row, iterator.last_index = array.data, builder.sub(builder.extract_value(array.shape, 0), _INT64(1))
        return iterator._getvalue()

    return (_BIT_ITERATOR(row), generate_code) if (row.dtype, row.ndim, row.layout) == (types.uint64, 1, "C") else None


@intrinsic
def iter_word_bits(typing_context: Any, word: Any, word_index: Any) -> Any:
    """Iterate over the elements of `word`, which is at `word_index` in its bit row, in ascending order."""
    signature = _BIT_ITERATOR(types.uint64, types.int64)
    return signature, lambda context, builder, _signature, args: _create_iterator(context, builder, *args)._getvalue()


def _create_iterator(context: Any, builder: Any, word: Any, index: Any) -> Any:
    """Return an iterator over one word, with its mutable fields on the stack."""
    with builder.goto_entry_block():
        word_slot, index_slot = builder.alloca(_INT64), builder.alloca(_INT64)
    builder.store(word, word_slot)
    builder.store(index, index_slot)
    iterator = context.make_helper(builder, _BIT_ITERATOR)
    iterator.word, iterator.index, iterator.last_index = word_slot, index_slot, _INT64(-(1 << 63))
    return iterator


@lower_builtin("iternext", _BitIteratorType)
def _generate_next(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Skip the zero words and clear the lowest bit. The result is a pair: that element, and whether there was one."""
    iterator, loop = context.make_helper(builder, _BIT_ITERATOR, args[0]), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    word, index = builder.load(iterator.word), builder.load(iterator.index)
    has_element = builder.icmp_signed("!=", word, _INT64(0))
    with builder.if_then(builder.and_(builder.not_(has_element), builder.icmp_signed("<", index, iterator.last_index))):
        builder.store(next_index := builder.add(index, _INT64(1)), iterator.index)
        builder.store(builder.load(builder.gep(iterator.row, [next_index])), iterator.word)
        builder.branch(loop)
    builder.store(builder.and_(word, builder.sub(word, _INT64(1))), iterator.word)
    result = context.make_helper(builder, signature.return_type)
    result.first = builder.add(builder.shl(index, _INT64(6)), builder.cttz(word, ir.IntType(1)(0)))
    result.second = has_element
    return result._getvalue()


ZERO = np.uint64(0)
ONE = np.uint64(1)
ALL_ONES = ~ZERO


@inline_kernel
def clear_lowest_bit(word: Word) -> Word:
    return word & (word - ONE)


@inline_kernel
def get_bit_mask(element: int) -> Word:
    """Return the mask of `element` within its word."""
    return ONE << np.uint64(element & 63)


@inline_kernel
def has_bit(row: Words, element: int) -> bool:
    return row[as_unsigned(element >> 6)] & get_bit_mask(element) != ZERO


@inline_kernel
def set_bit(row: Words, element: int) -> None:
    row[as_unsigned(element >> 6)] |= get_bit_mask(element)


@inline_kernel
def clear_bit(row: Words, element: int) -> None:
    row[as_unsigned(element >> 6)] &= ~get_bit_mask(element)


def count_words(element_count: int) -> int:
    """Return the length of a bit row over `element_count` elements, which is at least 1."""
    return max(1, -(-element_count // 64))


def pack_bits(flags: NDArray[np.bool_]) -> Words:
    """Convert booleans to a bit row."""
    row = np.zeros(count_words(len(flags)), np.uint64)
    row.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return row


def unpack_bits(rows: Words, element_count: int) -> NDArray[np.bool_]:
    """Convert a bit row, or a matrix of bit rows, to booleans."""
    return np.unpackbits(rows.view(np.uint8), axis=-1, count=element_count, bitorder="little").view(np.bool_)


@inline_kernel
def copy_row(target: np.ndarray, source: np.ndarray) -> None:
    """Copy `source`, of any dtype, to the start of `target`, without the overlap check of a slice assignment."""
    for word in range(len(source)):
        target[word] = source[word]


@inline_kernel
def intersect_row(target: Words, other: Words) -> None:
    for word in range(len(target)):
        target[word] &= other[word]


@inline_kernel
def count_common_bits(first: Words, second: Words) -> int:
    count = 0
    for word in range(len(first)):
        count += popcount(first[word] & second[word])
    return count
