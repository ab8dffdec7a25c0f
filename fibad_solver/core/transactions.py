"""A database of transactions."""

import hashlib
import itertools
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Protocol, Self, TypeVar

import numpy as np

from fibad_solver.core.bin_labels import BinEdges, parse_column_name, validate_bin_labels
from fibad_solver.core.family import SetFamily
from fibad_solver.core.set_algebra import count_supersets
from fibad_solver.kernels.primitives import Counts, Words
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError


class _SupportsRecount(Protocol):
    def recount(self, data: "Transactions", budget: Budget) -> Self: ...


Recountable = TypeVar("Recountable", bound=_SupportsRecount)


@dataclass(frozen=True, eq=False, repr=False)
class Transactions(SetFamily):
    """A database: a non-empty ``SetFamily`` with one set of items per row, in input order.

    Attributes
    ----------
    layout : str
        A description of how the input was read.
    bin_edges : dict of str to list of float
        The edges of each column that ``bins`` applied to. The list is empty for a column whose values were kept as
        categories. Pass it as ``bins`` to get the same items from other data.
    """

    layout: str = "baskets"
    bin_edges: BinEdges = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self):
            raise InputError("The data has no transactions.")

    def __repr__(self) -> str:
        return f"<Transactions: {len(self):,} rows over {len(self.labels):,} items, read as {self.layout}>"

    @staticmethod
    def from_family(rows: SetFamily, layout: str = "baskets", bin_edges: BinEdges | None = None) -> "Transactions":
        """Wrap the sets of a family as transactions."""
        return Transactions(rows.offsets, rows.items, rows.labels, layout=layout, bin_edges=bin_edges or {})

    @cached_property
    def column_names(self) -> list[str | None]:
        """The column of each label if the layout is a table of ``column=value`` items. Otherwise None for each."""
        return (
            [*map(parse_column_name, self.labels)]
            if self.layout.startswith("a table of")
            else [None] * len(self.labels)
        )

    @cached_property
    def multiset_digest(self) -> str:
        """A 64-bit digest of the rows that does not depend on their order, in 16 hexadecimal digits."""
        return f"{sum_row_hashes(self):016x}"

    def matches_digest(self, digest: str | None) -> bool:
        """Return whether a result with this ``digest`` may be from these rows. Older results have an ordered digest."""
        return digest in (None, self.multiset_digest) or digest == self.digest

    def drop_infrequent_items(self, min_count: int) -> "Transactions":
        """Return the same rows without the items that occur in fewer than ``min_count`` rows."""
        labels = tuple(itertools.compress(self.labels, (self.item_counts >= min_count).tolist()))
        return Transactions.from_family(self.reindex_labels(labels), self.layout, self.bin_edges)

    def counted(self, family: Recountable, budget: Budget | None = None) -> Recountable:
        """Recount a result in these transactions.

        Parameters
        ----------
        family : SetFamily or Rules
            The itemsets, contrast patterns or rules.
        budget : Budget, optional
            The limits of the computation.

        Returns
        -------
        SetFamily or Rules
            A result of the same type, with every count and measure taken from these transactions.

        Raises
        ------
        InputError
            If the result contains a bin that was made with other edges than ``bin_edges``, or with another style.
        """
        return family.recount(self, budget or Budget())

    def align_labels(self, family: SetFamily) -> SetFamily:
        """Return the sets with each item that these rows lack replaced by one with the same text, such as 7 by "7".

        One non-numeric token makes all items of a file text, so that training and test data can differ in this way.
        Raise ``InputError`` if such an item is a bin that these rows cannot contain, because of how they were binned.
        Log a warning if these rows are a table in which the column of such an item is missing or blank.
        """
        if family.labels == self.labels:
            return family
        unknown = set(family.drop_unused_labels().labels).difference(self.labels)
        validate_bin_labels(unknown, self.bin_edges, self.labels)
        if unknown and self.layout.startswith("a table of"):
            # A blank column has no items either, and is valid in a few rows, so this cannot be an error.
            for name in sorted(set(map(parse_column_name, unknown)).difference([None], self.column_names), key=str):
                logging.getLogger(__name__).warning(
                    f"Column {name!r} is missing or blank in the data, so the sets that use it are in no row."
                )
        by_text = {str(label): label for label in self.labels if unknown and label not in family.id_by_label}
        labels = [by_text.get(str(label), label) if label in unknown else label for label in family.labels]
        return SetFamily.from_codes(family.offsets, family.items, labels) if by_text else family

    def count_supports(self, family: SetFamily, budget: Budget) -> Counts:
        """Return the number of rows that contain each set. The working memory does not grow with the rows."""
        family = self.align_labels(family)
        # Singletons need no tidset. A negative border can have one for each of very many infrequent items.
        supports, is_singleton = np.empty(len(family), np.int64), family.sizes == 1
        singletons = family.take(is_singleton).reindex_labels(self.labels)
        supports[is_singleton] = singletons.sum_per_set(self.item_counts)
        supports[~is_singleton] = count_supersets(family.take(~is_singleton), self, budget)
        return supports


def hash_texts(texts: Iterable[str]) -> Words:
    """Return the SHA-256 of each text as a row of four words."""
    return np.frombuffer(b"".join(map(_hash_text, texts)), "<u8").reshape(-1, 4)


@lru_cache(maxsize=1 << 16)
def _hash_text(text: str) -> bytes:
    """Cache the digests, because a scan hashes the same labels in every partition while it holds the GIL."""
    return hashlib.sha256(text.encode("utf-8", "replace")).digest()


def sum_row_hashes(rows: SetFamily) -> int:
    """Return the sum, modulo 2**64, of a hash of each row's labels as text. Saved files depend on this definition."""
    hashes = rows.sum_per_set(hash_texts(map(str, rows.labels))[:, 0].astype(np.int64)).view(np.uint64) + np.uint64(1)
    for _ in range(3):  # this mixing is not linear, so moving an item to another row changes the total
        hashes = (hashes ^ hashes >> 32) * 0xD6E8FEB86659FD93
    return int(hashes.sum())
