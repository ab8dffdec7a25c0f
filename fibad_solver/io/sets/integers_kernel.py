"""Kernels that parse lists of integers, without a Python object per integer."""

from collections.abc import Callable

import numpy as np

from fibad_solver.kernels.primitives import Bytes, Counts, Ids, as_unsigned, kernel

MAX_INTEGER = 2**31 - 1

_MAX_INDEX_DIGITS = 9
_TAB, _NEWLINE, _RETURN, _SPACE, _DIGIT_ZERO, _OPEN, _CLOSE, _COMMA, _OPEN_BRACE, _CLOSE_BRACE = b"\t\n\r 0[],{}"


def parse_integers(text: bytes | memoryview, parse: Callable[[Bytes, Counts, Ids], int]) -> tuple[Counts, Ids] | None:
    """Return the offsets and the values that one of the kernels below finds in `text`, or None if it rejects `text`."""
    # A list or a value takes at least two bytes. The pages that stay unused are never committed.
    offsets, values = np.empty(len(text) // 2 + 2, np.int64), np.empty(len(text) // 2 + 1, np.int32)
    offsets[0] = 0
    count = parse(np.frombuffer(text, np.uint8), offsets, values)
    return None if count < 0 else (offsets[: count + 1], values[: offsets[count]])


def are_ascending(offsets: Counts, values: Ids) -> bool:
    """Return whether the values of each list are strictly ascending."""
    return bool(np.isin(np.flatnonzero(values[1:] <= values[:-1]) + 1, offsets, kind="table").all())


@kernel
def scan_lines(text: Bytes, offsets: Counts, values: Ids) -> int:
    """Parse lines that have integers or only `{}`. Return the number of non-blank lines, or -1 for any other text."""
    line_count = value_count = position = 0
    while position < len(text):
        byte = text[as_unsigned(position)]
        position += 1
        if byte - _DIGIT_ZERO < 0 or byte - _DIGIT_ZERO > 9:
            if (byte == _NEWLINE) | (byte == _RETURN):
                line_count += value_count > offsets[line_count]
                offsets[line_count] = value_count
            elif (
                byte == _OPEN_BRACE
                and value_count == offsets[line_count]
                and position < len(text)
                and text[position] == _CLOSE_BRACE
                and (position + 1 == len(text) or text[position + 1] in (_NEWLINE, _RETURN))
            ):
                line_count, position = line_count + 1, position + 1
                offsets[line_count] = value_count
            elif (byte != _SPACE) & (byte != _TAB):
                return -1
            continue
        value = byte - _DIGIT_ZERO
        while position < len(text):
            digit = text[as_unsigned(position)] - _DIGIT_ZERO
            if as_unsigned(digit) > as_unsigned(9):
                position += digit == _SPACE - _DIGIT_ZERO
                break
            if as_unsigned(value - 1) >= as_unsigned(MAX_INTEGER // 10):  # a leading zero, or an overflow
                return -1
            value = value * 10 + digit
            position += 1
        if value > MAX_INTEGER:
            return -1
        values[as_unsigned(value_count)] = value
        value_count += 1
    line_count += value_count > offsets[line_count]
    offsets[line_count] = value_count
    return line_count


@kernel
def scan_json_lists(text: Bytes, offsets: Counts, values: Ids) -> int:
    """Parse JSON such as `[0,5],[],[2]` followed by `]`. Return the number of lists, or -1 for any other layout.

    A non-empty `text` must end in `]`. That byte is not checked, and is the sentinel that ends the inner loops.
    """
    list_count = value_count = position = 0
    while position + 1 < len(text) and text[as_unsigned(position)] == _OPEN:
        position += text[as_unsigned(position + 1)] == _CLOSE
        while text[as_unsigned(position)] != _CLOSE:
            value, start, position = 0, position + 1, position + 1
            while as_unsigned(text[as_unsigned(position)] - _DIGIT_ZERO) < as_unsigned(10):
                value, position = 10 * value + text[as_unsigned(position)] - _DIGIT_ZERO, position + 1
            byte = text[as_unsigned(position)]
            if not start < position <= start + _MAX_INDEX_DIGITS or (byte != _COMMA) & (byte != _CLOSE):
                return -1
            values[as_unsigned(value_count)] = value
            value_count += 1
        list_count += 1
        offsets[list_count] = value_count
        if position + 2 >= len(text) or text[as_unsigned(position + 1)] != _COMMA:
            return list_count if position + 2 == len(text) else -1
        position += 2 + (text[as_unsigned(position + 2)] == _NEWLINE)
    return -1
