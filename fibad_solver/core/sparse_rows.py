"""The sets that contain each item, as bit rows that store only their non-zero words."""

from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import Counts, Ids, Words, as_unsigned, get_bit_mask, kernel
from fibad_solver.kernels.sets import invert_sets


class SparseRows(NamedTuple):
    """Row i has the entries `starts[i]:starts[i + 1]`. An entry is a non-zero word and its index in the dense row.

    `word_indices` and `words` may have unused capacity after `starts[-1]`.
    """

    starts: Counts  # (rows + 1,)
    word_indices: Ids  # (entries,) increasing within a row
    words: Words  # (entries,)
    width: int  # the number of words in a dense row


def build_rows(family: SetFamily) -> SparseRows:
    """Return a row per item, with a bit per set."""
    width = -(-len(family) // 64)
    capacity = np.minimum(family.item_counts, width).sum()
    starts = np.zeros(len(family.item_counts) + 1, np.int64)
    rows = SparseRows(starts, np.empty(capacity, np.int32), np.zeros(capacity, np.uint64), width)
    _fill_rows(*invert_sets(family.offsets, family.items, family.item_counts), rows)
    return rows


@kernel
def _fill_rows(offsets: Counts, set_indices: Ids, rows: SparseRows) -> None:
    end = 0
    for item in range(len(offsets) - 1):
        for set_index in set_indices[offsets[item] : offsets[item + 1]]:
            if end == rows.starts[item] or rows.word_indices[as_unsigned(end - 1)] != set_index >> 6:
                rows.word_indices[as_unsigned(end)] = set_index >> 6
                end += 1
            rows.words[as_unsigned(end - 1)] |= get_bit_mask(set_index)
        rows.starts[item + 1] = end
