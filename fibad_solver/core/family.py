"""A family of sets in compressed sparse row form."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import length_hint
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, overload

import numpy as np

from fibad_solver.core.labels import format_set, sort_labels
from fibad_solver.core.notebook import render_html_table
from fibad_solver.kernels import sets
from fibad_solver.kernels.ordering import argsort_canonical
from fibad_solver.kernels.primitives import Counts, Ids, Words, as_read_only
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError, format_count, suggest_nearest, validate_collection

if TYPE_CHECKING:
    import pandas as pd

    from fibad_solver.core.transactions import Transactions

Label = Hashable
"""An item as the user names it. Inside a family, an item is an index into the labels."""

_MAX_DISPLAYED_SETS = 5
_MAX_TABLE_ROWS = 20
_SETS_PER_CHUNK = 4096
"""Iteration converts this many sets to Python objects at a time."""
_ITEMS_PER_LIMIT_CHECK = 1 << 16
_BYTES_PER_CODE = 8
_BUILTIN_COLLECTIONS = frozenset({list, tuple, set, frozenset})

ResultKind = Literal[
    "positive border",
    "negative border",
    "frequent itemsets",
    "closed itemsets",
    "sensitive itemsets",
    "contrast patterns",
    "transversals",
    "minimum transversal",
]


def encode_rows(rows: Iterable[Iterable[Any]]) -> tuple[Counts, Ids, list[Any]]:
    """Dictionary-encode `rows` within the active limits. Return the offsets, the codes and the distinct labels."""
    code_by_label: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    codes: list[int] = []
    offsets, get_code, budget, next_check = [0], code_by_label.__getitem__, Budget(), _ITEMS_PER_LIMIT_CHECK
    for row in rows if type(rows) is list else iter_within_limits(rows, "the input sets"):
        if type(row) not in _BUILTIN_COLLECTIONS:
            validate_collection(row, f"Set {len(offsets)}")
            if not 0 <= length_hint(row, -1) <= _ITEMS_PER_LIMIT_CHECK:
                row = iter_within_limits(row, f"input set {len(offsets)}")
        try:
            codes += map(get_code, row)
        except TypeError as error:
            raise InputError(f"An item must be hashable, like a string or a number: {error}.") from None
        offsets.append(len(codes))
        if len(codes) > next_check:
            next_check = len(codes) + _ITEMS_PER_LIMIT_CHECK
            budget.check()
            budget.check_memory(_BYTES_PER_CODE * len(codes), "the input sets")
    return np.array(offsets, np.int64), np.fromiter(codes, np.int32, len(codes)), list(code_by_label)


@dataclass(frozen=True, eq=False, repr=False)
class SetFamily:
    """An immutable sequence of sets, such as the edges of a hypergraph or a border.

    It iterates as frozensets of labels. Two families are equal if they are equal as multisets of sets, and both or
    neither are complete.

    Attributes
    ----------
    offsets : numpy.ndarray of int64
        Set ``i`` is ``items[offsets[i]:offsets[i + 1]]``.
    items : numpy.ndarray of int32
        Item ids, which are indices into ``labels``, ascending within each set.
    labels : tuple of hashable
        The universe in canonical order. It may have labels that occur in no set.
    supports : numpy.ndarray of int64 or None
        The number of transactions that contain each set, if it is known.
    rows : int or None
        The total number of transactions to which ``supports`` refers.
    complete : bool
        False if a limit truncated the family.
    kind : str or None
        The type of result, such as ``"positive border"`` or ``"closed itemsets"``. It is None for input data.

    Examples
    --------
    >>> family = SetFamily.from_sets([["b", "a"], [3]])
    >>> family.canonical().to_lists(), {"a", "b"} in family
    ([[3], ['a', 'b']], True)
    """

    offsets: Counts
    items: Ids
    labels: tuple[Label, ...]
    supports: Counts | None = None
    rows: int | None = None
    complete: bool = True
    kind: ResultKind | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # Fixed dtypes and flags also ensure that each kernel is compiled for one signature only.
        for name, dtype in (("offsets", np.int64), ("items", np.int32), ("supports", np.int64)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, as_read_only(getattr(self, name), dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{name: getattr(self, name) for name in self.__dataclass_fields__}), ()

    @staticmethod
    def from_sets(members: Iterable[Iterable[Label]]) -> "SetFamily":
        """Build a family from iterables of labels, in the given order. Duplicate items are dropped."""
        return SetFamily.from_codes(*encode_rows(members))

    @staticmethod
    def from_codes(offsets: np.ndarray, codes: np.ndarray, labels: Sequence[Label]) -> "SetFamily":
        """Build a family from flat indices into ``labels``. Both may be unsorted and have duplicates."""
        return SetFamily(offsets, codes, tuple(labels))._renumber(sort_labels(labels))

    @staticmethod
    def of_ids(members: Iterable[Sequence[int]], labels: tuple[Label, ...]) -> "SetFamily":
        """Build a family from ascending indices into ``labels``, which must be in canonical order."""
        materialized = list(members)
        offsets = sets.compute_offsets(np.fromiter(map(len, materialized), np.int64, len(materialized)))
        return SetFamily(offsets, np.fromiter(itertools.chain.from_iterable(materialized), np.int32), labels)

    @staticmethod
    def concatenate(families: Sequence["SetFamily"], labels: tuple[Label, ...]) -> "SetFamily":
        """Concatenate families that have the same ``labels``."""
        if len(families) <= 1:
            return families[0] if families else SetFamily.of_ids([], labels)
        supports = [family.supports for family in families if family.supports is not None]
        return SetFamily(
            sets.compute_offsets(np.concatenate([family.sizes for family in families])),
            np.concatenate([family.items for family in families]),
            labels,
            supports=np.concatenate(supports) if len(supports) == len(families) else None,
            rows=families[0].rows,
            complete=all(family.complete for family in families),
            kind=families[0].kind,
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[frozenset[Label]]:
        for start in range(0, len(self), _SETS_PER_CHUNK):
            yield from map(frozenset, self.take(slice(start, start + _SETS_PER_CHUNK))._iter_lists())

    @overload
    def __getitem__(self, index: int) -> frozenset[Label]: ...
    @overload
    def __getitem__(self, index: slice | np.ndarray | list[int]) -> "SetFamily": ...
    def __getitem__(self, index: int | slice | np.ndarray | list[int]) -> "frozenset[Label] | SetFamily":
        if not isinstance(index, int | np.integer):
            return self.take(index if isinstance(index, slice) else np.arange(len(self))[index])
        return frozenset(self.labels[item] for item in self.get_ids(range(len(self))[index]).tolist())

    def __contains__(self, members: Iterable[Label]) -> bool:
        requested = sorted({self.id_by_label.get(label, -1) for label in members})
        starts = self.offsets[:-1][self.sizes == len(requested)]
        for position, item in enumerate(requested):
            starts = starts[self.items[starts + position] == item]
        return len(starts) > 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SetFamily):
            return NotImplemented
        if (len(self), len(self.items), self.complete) != (len(other), len(other.items), other.complete):
            return False
        left, right = self.drop_unused_labels().canonical(), other.drop_unused_labels().canonical()
        return (
            left.labels == right.labels
            and np.array_equal(left.offsets, right.offsets)
            and np.array_equal(left.items, right.items)
        )

    def __hash__(self) -> int:
        return hash((len(self), len(self.items)))

    def __repr__(self) -> str:
        displayed = [format_set(members, max_items=8) for members in self.take(slice(_MAX_DISPLAYED_SETS))]
        preview = ", ".join([*displayed, "..."] if len(self) > _MAX_DISPLAYED_SETS else displayed)
        count = format_count(len(self), "set") + ("" if self.complete else ", incomplete")
        return f"<{type(self).__name__} of {count}{': ' if preview else ''}{preview}>"

    def _repr_html_(self) -> str:
        head = self.take(slice(_MAX_TABLE_ROWS))
        caption = f"{len(self):,} sets" + ("" if self.complete else ", incomplete")
        caption += f" (the first {_MAX_TABLE_ROWS})" if len(self) > _MAX_TABLE_ROWS else ""
        if head.supports is None:
            return render_html_table(caption, ["set"], ([format_set(members)] for members in head))
        return render_html_table(
            caption, ["set", "count"], zip(map(format_set, head), head.supports.tolist(), strict=True)
        )

    @property
    def sizes(self) -> Counts:
        """The size of each set."""
        return np.diff(self.offsets)

    @property
    def mean_size(self) -> float:
        """The mean size of the sets."""
        return len(self.items) / max(1, len(self))

    @property
    def nbytes(self) -> int:
        """The size of ``offsets`` and ``items`` in bytes."""
        return self.offsets.nbytes + self.items.nbytes

    @cached_property
    def item_counts(self) -> Counts:
        """The number of sets that contain each label, which is its degree in a hypergraph."""
        return sets.count_items(self.items, len(self.labels))

    @cached_property
    def id_by_label(self) -> dict[Label, int]:
        """The index of each label in ``labels``."""
        return {label: item for item, label in enumerate(self.labels)}

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the labels and of the sets in their order."""
        sha256 = hashlib.sha256(repr(self.labels).encode())
        sha256.update(self.offsets.astype("<i8", copy=False).data)
        sha256.update(self.items.astype("<i4", copy=False).data)
        return sha256.hexdigest()

    def sum_per_set(self, values: np.ndarray) -> Counts:
        """Sum ``values``, which has an integer or a boolean per label, over the items of each set."""
        return sets.sum_item_values(self.offsets, self.items, values)

    def get_ids(self, index: int) -> Ids:
        """Return the item ids of one set."""
        return self.items[self.offsets[index] : self.offsets[index + 1]]

    def find_ids(self, requested: Iterable[Label], role: str) -> Ids:
        """Return the ids of the ``requested`` labels. ``role``, such as "required", names them in an error."""
        validate_collection(requested, f"The {role} items")
        materialized = list(iter_within_limits(requested, f"the {role} items"))
        for label in materialized:
            if not isinstance(label, Hashable):
                raise InputError(f"Each {role} item must be one item, such as 'type=p', got a {type(label).__name__}.")
            if label not in self.id_by_label:
                raise InputError(f"The {role} item {label!r} does not occur.{suggest_nearest(label, self.labels)}")
        return np.array([self.id_by_label[label] for label in materialized], np.int32)

    def id_lists(self) -> list[list[int]]:
        """Return the sets as lists of item ids."""
        return list(self._split_by_set(self.items.tolist()))

    def to_lists(self) -> list[list[Label]]:
        """Return the sets as lists of labels, each in canonical order."""
        return list(self._iter_lists())

    def to_frame(self) -> "pd.DataFrame":
        """Return a frame with mlxtend's columns: ``support`` as a fraction, if it is known, and ``itemsets``."""
        import pandas as pd

        frame = pd.DataFrame({"itemsets": pd.Series(list(self), dtype=object)})
        if self.supports is not None and self.rows:
            frame.insert(0, "support", self.supports / self.rows)
        frame.attrs |= {"complete": self.complete, "rows": self.rows, "kind": self.kind}
        return frame

    def take(self, selection: np.ndarray | slice) -> "SetFamily":
        """Return the sets selected by an index array, a boolean mask or a slice."""
        indices = np.arange(*selection.indices(len(self))) if isinstance(selection, slice) else selection
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices
        supports = None if self.supports is None else self.supports[indices]
        offsets, items = sets.gather_sets(self.offsets, self.items, indices)
        return SetFamily(offsets, items, self.labels, supports, self.rows, self.complete, kind=self.kind)

    def filter_items(self, is_kept: np.ndarray) -> "SetFamily":
        """Return the sets with only those entries of ``items`` for which ``is_kept`` is true."""
        return SetFamily(sets.compute_offsets(is_kept)[self.offsets], self.items[is_kept], self.labels)

    def argsort_canonical(self) -> Counts:
        """Return the indices that sort the family into canonical order."""
        return argsort_canonical(self.offsets, self.items, len(self.labels), np.arange(len(self)))

    def canonical(self) -> "SetFamily":
        """Return the family in canonical order: by size, then by items."""
        return self.take(self.argsort_canonical())

    def reindex_labels(self, labels: tuple[Label, ...]) -> "SetFamily":
        """Return the sets over another universe, which must be in canonical order. Items outside it are dropped."""
        return self if labels == self.labels else self._renumber(labels)

    def extend_universe(self, universe: Iterable[Label] | None) -> "SetFamily":
        """Return the family over a caller's ``universe``, which must contain all its items."""
        if universe is None:
            return self
        labels = sort_labels(iter_within_limits(universe, "the universe"))
        if missing := set(self.drop_unused_labels().labels).difference(labels):
            raise InputError(f"The universe lacks {format_set(missing, max_items=5)}, which the sets contain.")
        return self.reindex_labels(labels)

    def drop_unused_labels(self) -> "SetFamily":
        """Return the family without the labels that occur in no set."""
        return self.reindex_labels(tuple(itertools.compress(self.labels, self.item_counts.tolist())))

    def complements(self) -> "SetFamily":
        """Return the complement of each set in ``labels``."""
        offsets, items = sets.complement_sets(self.offsets, self.items, len(self.labels))
        return SetFamily(offsets, items, self.labels, complete=self.complete)

    def to_bit_rows(self) -> Words:
        """Return a bit row over `labels` per set."""
        return sets.build_bit_rows(
            self.offsets, self.items, np.arange(len(self.labels), dtype=np.int32), len(self.labels)
        )

    def recount(self, data: "Transactions", budget: Budget) -> Self:
        """Return the family with its supports in ``data``. A subclass overrides this to update its other counts."""
        return replace(self, supports=data.count_supports(self, budget), rows=len(data))

    def mark_incomplete(self) -> "SetFamily":
        """Return the family with ``complete`` set to False."""
        return replace(self, complete=False)

    def require_complete(self, action: str) -> None:
        """Raise ``InputError``, with the verb ``action`` in its message, if the family is incomplete."""
        if not self.complete:
            raise InputError(f"Cannot {action} an incomplete family, which a limit truncated. Compute all of it first.")

    def _renumber(self, labels: tuple[Label, ...]) -> "SetFamily":
        id_by_label = dict(zip(labels, itertools.count()))
        new_ids = np.fromiter(map(id_by_label.get, self.labels, itertools.repeat(-1)), np.int32, len(self.labels))
        offsets, items = sets.renumber_items(self.offsets, self.items, new_ids)
        return SetFamily(offsets, items, labels, self.supports, self.rows, self.complete, kind=self.kind)

    def _iter_lists(self) -> Iterator[list[Label]]:
        return self._split_by_set(list(map(self.labels.__getitem__, self.items.tolist())))

    def _split_by_set(self, flat: list[Any]) -> Iterator[list[Any]]:
        return map(flat.__getitem__, itertools.starmap(slice, itertools.pairwise(self.offsets.tolist())))


class Totals(NamedTuple):
    """The number of sets in a family, and the sum of their sizes. Both are arbitrary-precision integers."""

    sets: int = 0
    items: int = 0

    @staticmethod
    def from_family(family: SetFamily) -> "Totals":
        return Totals(len(family), len(family.items))

    @staticmethod
    def sum(terms: Iterable["Totals"]) -> "Totals":
        return reduce(Totals.add, terms, Totals())

    def add(self, other: "Totals") -> "Totals":
        return Totals(self.sets + other.sets, self.items + other.items)

    def multiply(self, other: "Totals") -> "Totals":
        """Return the totals of all unions of one set from each family. The families must have no common item."""
        return Totals(self.sets * other.sets, self.items * other.sets + self.sets * other.items)
