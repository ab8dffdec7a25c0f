"""The output buffer and the status codes of the two MMCS kernels."""

from typing import NamedTuple

import numpy as np

from fibad_solver.kernels.primitives import Counts, Ids, inline_kernel

FINISHED, PAUSED, OUTPUT_FULL, STACK_FULL = range(4)

STEPS_PER_CALL = 2_000_000
"""A step is about one word operation, so a kernel returns every few milliseconds."""


class OutputBuffer(NamedTuple):
    """A flat family of fixed capacity."""

    offsets: Counts
    items: Ids
    set_count: Counts  # (1,)

    @staticmethod
    def allocate(item_capacity: int) -> "OutputBuffer":
        offsets = np.zeros(item_capacity // 4, np.int64)
        return OutputBuffer(offsets, np.empty(item_capacity, np.int32), np.zeros(1, np.int64))

    def drain(self) -> "tuple[Counts, Ids, OutputBuffer]":
        """Return the offsets and the items without copying the items, and an empty buffer on the remaining capacity."""
        offsets = self.offsets[: self.set_count[0] + 1].copy()
        remainder = OutputBuffer(self.offsets, self.items[offsets[-1] :], np.zeros(1, np.int64))
        return offsets, self.items[: offsets[-1]], remainder


@inline_kernel
def has_capacity(output: OutputBuffer, new_count: int, size: int) -> bool:
    """Return whether `new_count` more sets of `size` items fit."""
    count = output.set_count[0]
    return count + new_count < len(output.offsets) and output.offsets[count] + new_count * size < len(output.items)


@inline_kernel
def append_set(output: OutputBuffer, size: int) -> int:
    """Reserve a set of `size` items, and return its position in `output.items`."""
    count = output.set_count[0]
    output.offsets[count + 1], output.set_count[0] = output.offsets[count] + size, count + 1
    return output.offsets[count]
