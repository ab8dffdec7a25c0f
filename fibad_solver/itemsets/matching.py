"""Which rows contain which patterns."""

import numpy as np
from scipy.sparse import csc_array, csr_array, vstack

from fibad_solver.core.set_algebra import choose_block_size, iter_item_tidsets
from fibad_solver.io.objects import DataLike, SetsLike, as_family, as_transactions
from fibad_solver.itemsets.rules.rule_table import Rules
from fibad_solver.kernels.sets import compute_offsets, extract_elements
from fibad_solver.runtime.budget import Budget, public_function

_MAX_BLOCK_ROWS = 8192
"""A block of this size is converted from columns to rows within the CPU cache."""
_BYTES_PER_MATCH = 10
"""An index and a boolean, in a block and in the result."""


@public_function
def match_rows(
    patterns: SetsLike | Rules,
    data: DataLike,
    *,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> csr_array:
    """Find the rows that contain each pattern.

    Parameters
    ----------
    patterns : SetFamily, Rules or iterable of iterables
        Itemsets, contrast patterns or rules. A row matches a rule if it contains the antecedent.
    data : Transactions, iterable of iterables, frame or matrix
        The rows. They need not contain every item of the patterns. If they are a table in which a column that a
        pattern uses is missing or blank, a warning is logged.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of the result, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    scipy.sparse.csr_array of bool, shape (rows, patterns)
        True where the row contains the pattern.

    Raises
    ------
    InputError
        If an argument is invalid, or a pattern has a bin and ``data`` was not binned with the same edges.
    LimitError
        If a limit is exceeded.

    Examples
    --------
    >>> match_rows([["a"], ["a", "b"]], [["a", "b", "c"], ["a"], ["b"]]).toarray().tolist()
    [[True, True], [True, False], [False, False]]
    """
    rows, budget = as_transactions(data), Budget()
    family = rows.align_labels(patterns.antecedents if isinstance(patterns, Rules) else as_family(patterns))
    family, blocks, match_count = family.drop_unused_labels(), [], 0
    block_size = min(_MAX_BLOCK_ROWS, choose_block_size(len(family) + len(family.labels)))
    for item_tidsets, row_count in iter_item_tidsets(family, rows, block_size):
        tidsets = np.zeros((len(family), len(item_tidsets.all_rows)), np.uint64)
        supports = item_tidsets.count_supports(family, budget, tidsets)
        match_count += int(supports.sum())
        budget.check_memory(_BYTES_PER_MATCH * match_count, "the matches", "Match fewer rows.")
        # Empty tidsets add no index. Dropping them costs a copy of the others, which pays off if those are few.
        _, row_indices = extract_elements(
            tidsets if np.count_nonzero(supports) > len(family) // 4 else tidsets[supports > 0]
        )
        arrays = np.ones(len(row_indices), bool), row_indices, compute_offsets(supports).astype(np.int32)
        blocks.append(csc_array(arrays, shape=(row_count, len(family))).tocsr())
    return vstack(blocks, format="csr")
