"""The claim of a certificate in the checker's own data structures, and the ways in which its check can fail."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from fibad_solver.kernels.primitives import kernel
from fibad_solver.runtime.errors import InputError, SolverError

Role = Literal["positive", "negative", "left_out", "itemsets"]


class InvalidSetError(Exception):
    """The family `role` has the set `items` although it should not, states a wrong support for it, or lacks it."""

    def __init__(self, role: Role, items: np.ndarray) -> None:
        self.role, self.items = role, items


class CounterexampleError(Exception):
    """The set `items` is in the gap between the borders, or costs less than the claimed minimum.

    The gap consists of the sets that are neither a subset of a positive set nor a superset of a negative set. An
    untrusted prover may raise this error, so the handler must verify `items` against the input.
    """

    def __init__(self, items: np.ndarray) -> None:
        self.items = items


class ProofError(InputError):
    """The proof is malformed or incomplete. The claim may still be true."""


class FlatSets(NamedTuple):
    """Set i is `items[offsets[i]:offsets[i + 1]]`, in ascending order. Both arrays are read-only."""

    offsets: np.ndarray
    items: np.ndarray
    supports: np.ndarray | None = None
    """The count of each set, as stated by the user or as recounted."""
    partitions: Any = None
    """For transactions that are not in memory, an object whose method `scan` reads them.

    `offsets` and `items` then store a single placeholder set, which contains every item of the transactions.
    """

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def singleton_items(self) -> np.ndarray:
        return self.items[self.offsets[:-1][self.sizes == 1]]

    def get_items(self, index: int) -> np.ndarray:
        return self.items[self.offsets[index] : self.offsets[index + 1]]

    def require_all(self, is_valid: np.ndarray, role: Role) -> None:
        """Raise `InvalidSetError` for the first set whose flag is False."""
        if not is_valid.all():
            raise InvalidSetError(role, self.get_items(int(is_valid.argmin())))

    def confirm_supports(self, counts: np.ndarray, role: Role) -> "FlatSets":
        """Return the sets with `counts` as their supports. Raise `InvalidSetError` if they state other ones."""
        if self.supports is not None:
            self.require_all(self.supports == counts, role)
        return self._replace(supports=as_read_only(counts))

    def count_overlap(self, items: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the number of `items` that each set contains."""
        return np.diff(np.searchsorted(np.flatnonzero(np.isin(self.items, items)), self.offsets))

    def sum_weights_by_item(self, item_count: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the number, or the total weight, of the sets that contain each item."""
        totals = np.zeros(item_count, np.int64)
        _add_set_weights(
            self.offsets, self.items, as_read_only(np.ones(len(self.sizes)) if weights is None else weights), totals
        )
        return totals

    def reorder(self, order: np.ndarray) -> "FlatSets":
        if (order == np.arange(len(order))).all():
            return self
        sizes = self.sizes[order]
        offsets = np.append(0, np.cumsum(sizes))
        positions = np.repeat(self.offsets[order] - offsets[:-1], sizes) + np.arange(offsets[-1])
        supports = None if self.supports is None else self.supports[order]
        return FlatSets(as_read_only(offsets), as_read_only(self.items[positions], np.int32), supports)


class Scope(NamedTuple):
    """The constraints that select a subfamily of the minimal transversals or of the frequent itemsets."""

    max_size: int | None = None
    required: tuple[int, ...] = ()
    forbidden: tuple[int, ...] = ()

    def flag_members(self, sets: FlatSets, is_left_out: bool = False) -> np.ndarray:
        """Flag the sets that satisfy all constraints, or with `is_left_out` those that violate only `required`."""
        lacks_required = sets.count_overlap(self.required) < len(set(self.required))
        is_small = sets.sizes <= (np.inf if self.max_size is None else self.max_size)
        return is_small & (lacks_required == is_left_out) & (sets.count_overlap(self.forbidden) == 0)


@dataclass(frozen=True, eq=False)
class Claim:
    """A claim about the borders of an anti-monotone count.

    The negative sets are exactly the minimal sets whose count is < `min_count`, and the positive sets are exactly the
    maximal sets whose count is >= `min_count`. The count of a set depends on `kind`:

    - borders: the number of transactions that contain it;
    - transversals: the total weight of the edges that it misses;
    - dual: the number of positive sets that contain it.

    The kind `itemsets` counts transactions too, and claims that its one family is exactly the frequent sets in `scope`.
    The kind `minimum` is a `MinimumClaim`.
    """

    kind: Literal["borders", "transversals", "dual", "itemsets", "minimum"]
    labels: tuple[Hashable, ...]
    """The universe. An item is an index into it."""
    rows: FlatSets
    """The transactions, the edges, or for a dual pair the positive sets."""
    min_count: int
    """The support threshold for borders, delta + 1 for transversals, and 1 for a dual pair."""
    families: Mapping[Role, FlatSets]
    """`left_out` has the negative sets that lack a required item, which the proof needs if delta > 0."""
    weights: np.ndarray | None = None
    """The weight of each row, >= 1. None means 1 for every row."""
    scope: Scope = field(default_factory=Scope)
    closed: bool = False
    """Whether a claim about itemsets is only about the closed ones."""

    @property
    def needs_positive(self) -> bool:
        """Whether the proof uses the positive sets.

        For transversals with delta = 0, they are complements of edges, so the proof uses the edges instead.
        """
        return self.kind != "transversals" or self.min_count > 1

    @cached_property
    def row_weights(self) -> np.ndarray:
        return as_read_only(np.ones(len(self.rows.sizes)) if self.weights is None else self.weights)

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The count of each singleton."""
        weight_by_item = self.rows.sum_weights_by_item(len(self.labels), self.weights)
        return self.row_weights.sum() - weight_by_item if self.kind == "transversals" else weight_by_item


def renumber_sets(
    offsets: np.ndarray, items: np.ndarray, labels: Sequence[Hashable], universe: Sequence[Hashable]
) -> FlatSets:
    """Convert indices into `labels` to indices into `universe`, and sort and deduplicate each set's items.

    Raise `SolverError` if the arrays are malformed, because the kernels check no bounds.
    """
    index_by_label = {label: index for index, label in enumerate(universe)}
    new_ids, sizes = np.array([index_by_label.get(label, -1) for label in labels], np.int32), np.diff(offsets)
    is_valid = (
        offsets[0] == 0 and offsets[-1] == len(items) and (sizes >= 0).all() and len(index_by_label) == len(universe)
    )
    if not is_valid or (len(items) and not 0 <= items.min() <= items.max() < len(new_ids)):
        raise SolverError("A family of sets is malformed, so there is no verdict.")
    if (new_ids != np.arange(len(new_ids))).any():
        items = new_ids[items]
        if (items < 0).any():
            raise SolverError("A family contains an item outside the universe, so there is no verdict.")
    is_ascending = np.ones(len(items) + 1, bool)
    np.greater(items[1:], items[:-1], out=is_ascending[1:-1])
    is_ascending[offsets] = True
    if not is_ascending.all():
        keys = np.sort(np.repeat(np.arange(len(sizes)), sizes) << 31 | items)
        set_indices, items = np.divmod(keys[np.diff(keys, prepend=-1) > 0], 1 << 31)
        offsets = np.searchsorted(set_indices, np.arange(len(offsets)))
    return FlatSets(as_read_only(offsets), as_read_only(items, np.int32))


def sort_sets(sets: FlatSets) -> tuple[FlatSets, np.ndarray]:
    """Return the sets sorted by size and then by items, and whether each equals its predecessor."""
    sets = sets.reorder(np.argsort(sets.sizes, kind="stable"))
    sizes = sets.sizes
    order, is_duplicate = np.arange(len(sizes)), np.diff(sizes, prepend=-1) == 0
    starts = np.flatnonzero(~is_duplicate).tolist()
    for start, end in zip(starts, [*starts[1:], len(sizes)], strict=False):
        if sizes[start]:
            # The big-endian bytes of equal-sized sets sort in the lexicographic order of the sets.
            keys = sets.items[sets.offsets[start] : sets.offsets[end]].astype(">i4").view(f"S{4 * sizes[start]}")
            ranks = np.argsort(keys, kind="stable")
            keys = keys[ranks]
            order[start:end], is_duplicate[start + 1 : end] = start + ranks, keys[1:] == keys[:-1]
    return sets.reorder(order), is_duplicate


def as_read_only(values: np.ndarray, dtype: type = np.int64) -> np.ndarray:
    """Return a read-only view, so that a prover cannot modify the data against which it is checked."""
    view: np.ndarray = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


@kernel
def _add_set_weights(offsets: np.ndarray, items: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for index in range(len(offsets) - 1):
        for item in items[offsets[index] : offsets[index + 1]]:
            totals[np.uint64(item)] += weights[index]
