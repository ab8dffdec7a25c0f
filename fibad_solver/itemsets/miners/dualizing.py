"""Miners that compute the positive border by dualization.

They use the same termination test: if every minimal set that is not a subset of a known maximal set is infrequent, the
known maximal sets are the entire border.
"""

import functools
import operator
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.inverted_index import InvertedIndex
from fibad_solver.core.set_algebra import select_maximal_sets
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.backends.border_diff import IncrementalDual
from fibad_solver.dualization.duality import compute_negative_border, compute_positive_border
from fibad_solver.dualization.registry import make_backend
from fibad_solver.itemsets.miners.levelwise import iter_levels
from fibad_solver.itemsets.miners.registry import STAGE, Miner
from fibad_solver.kernels.sets import extract_elements, transpose_bits
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, attach_partial_result, validate_integer

_BYTES_PER_ITEM = 24
"""Estimated size of one item of a set or of its complement, in a list and in the solver's clause."""


@dataclass(frozen=True)
class DualizeAdvance(Miner):
    """Dualize & Advance: dualize the known maximal sets, extend the frequent transversals, and repeat."""

    name = "dualize-advance"

    backend: str | None = None
    incremental: bool = False
    """Take one transversal at a time from one incremental SAT solver."""

    def __post_init__(self) -> None:
        if self.backend is not None and make_backend(self.backend) != make_backend("sat") and self.incremental:
            raise InputError(f"incremental=true uses its own SAT solver, and cannot use backend={self.backend}.")

    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        search = _FrequentSearch(data, min_count, budget)
        with attach_partial_result(lambda _: search.positive.mark_incomplete()):
            if self.incremental:
                from fibad_solver.dualization.incremental import IncrementalTransversals  # imports a SAT solver

                candidates, items = IncrementalTransversals(budget=budget), frozenset(range(len(data.labels)))
                for candidate in candidates:
                    if (maximal := search.extend_to_maximal(candidate)) is not None:
                        candidates.add_edge(items.difference(maximal))
            else:
                while len(search.process_candidates(compute_negative_border(search.positive, self.backend, budget))):
                    pass
        return search.positive


@dataclass(frozen=True)
class Ibe(Miner):
    """IBE: Dualize & Advance with one incremental dualization, so that no transversal's support is counted twice."""

    name = "ibe"

    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        search, dual = _FrequentSearch(data, min_count, budget), IncrementalDual(len(data.labels), budget)
        with attach_partial_result(lambda _: search.positive.mark_incomplete()):
            while new_transversals := list(dual.iter_new_batches()):
                new_maximal = search.process_candidates(
                    SetFamily(*extract_elements(np.concatenate(new_transversals)), data.labels)
                )
                dual.add(new_maximal.complements().to_bit_rows())
        return search.positive


@dataclass(frozen=True)
class Abs(Miner):
    """ABS: Apriori for the first levels, then alternating dualizations between the two borders."""

    name = "abs"

    levels: int = 3
    backend: str | None = None

    def __post_init__(self) -> None:
        validate_integer(self.levels, "levels", 1)
        if self.backend is not None:
            make_backend(self.backend)

    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        levels: list[SetFamily] = []  # the sets of the last level may not be maximal
        with attach_partial_result(lambda _: SetFamily.concatenate(levels[:-1], data.labels).mark_incomplete()):
            levels.extend(iter_levels(data, min_count, budget, self.levels))
            positive = SetFamily.concatenate(levels, data.labels)
            while True:
                candidates = compute_negative_border(positive, self.backend, budget)
                is_frequent = _flag_frequent(candidates, data, min_count, budget)
                if not is_frequent.any():
                    return positive
                # The maximal sets without a known infrequent subset. Those that are frequent are on the border.
                optimistic = compute_positive_border(candidates.take(~is_frequent), self.backend, budget)
                optimistic = optimistic.take(_flag_frequent(optimistic, data, min_count, budget))
                frequent_sets = [positive, candidates.take(is_frequent), optimistic]
                positive = select_maximal_sets(SetFamily.concatenate(frequent_sets, data.labels), budget)
                budget.report_progress(STAGE, len(positive))


def _flag_frequent(candidates: SetFamily, data: Transactions, min_count: int, budget: Budget) -> np.ndarray:
    budget.statistics["candidates"] += len(candidates)
    return data.count_supports(candidates, budget) >= min_count


class _FrequentSearch:
    """The maximal frequent sets found so far. Each tidset is the bits of a Python integer.

    A *candidate* is a minimal set that is not a subset of any of them.
    """

    def __init__(self, data: Transactions, min_count: int, budget: Budget) -> None:
        self._labels, self._budget, self._stored_item_count = data.labels, budget, 0
        self._positive: list[list[int]] = []
        self._data, self._min_count, self._positive_index = data, min_count, InvertedIndex()
        budget.check_memory(len(data) * len(data.labels) // 4, "the tidsets of the frequent items")
        self._tidsets = [int.from_bytes(row, "little") for row in transpose_bits(data.to_bit_rows(), len(data.labels))]

    @property
    def positive(self) -> SetFamily:
        return SetFamily.of_ids(self._positive, self._labels)

    def process_candidates(self, candidates: SetFamily) -> SetFamily:
        """Extend each frequent candidate that is not a subset of a known maximal set. Return the new maximal sets."""
        is_frequent = _flag_frequent(candidates, self._data, self._min_count, self._budget)
        previous_count = len(self._positive)
        for candidate in candidates.take(is_frequent).id_lists():
            if not self._positive_index.add_missing(self._positive).any_contains(candidate):
                self.extend_to_maximal(candidate)
        return SetFamily.of_ids(self._positive[previous_count:], self._labels)

    def extend_to_maximal(self, candidate: Collection[Any]) -> list[int] | None:
        """Add and return a maximal frequent superset of `candidate`, or return None if it is infrequent."""
        self._budget.report_progress(STAGE, len(self._positive))
        tidset = functools.reduce(operator.and_, map(self._tidsets.__getitem__, candidate), (1 << len(self._data)) - 1)
        is_frequent = tidset.bit_count() >= self._min_count
        self._stored_item_count += len(self._labels if is_frequent else candidate)
        self._budget.check_memory(_BYTES_PER_ITEM * self._stored_item_count, "the tested sets")
        if not is_frequent:
            return None
        maximal = []
        for item, item_tidset in enumerate(self._tidsets):
            if (intersection := tidset & item_tidset).bit_count() >= self._min_count:
                tidset = intersection
                maximal.append(item)
        self._positive.append(maximal)
        return maximal
