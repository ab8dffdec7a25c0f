"""Conversion of the caller's sets for the checker, and validation of their `kind`."""

import itertools
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fibad_solver.certification.checker.claim import FlatSets, renumber_sets
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.streams import ResultStream
from fibad_solver.io.label_parsing import match_known_labels
from fibad_solver.io.objects import DataLike, SetsLike, as_family
from fibad_solver.io.scanning import PartitionedTransactions, as_scannable
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError, SolverError

F = TypeVar("F", bound=SetFamily)
BUILTIN_COLLECTIONS = (list, tuple, set, frozenset)
_KIND_BY_ATTRIBUTE = {"antecedents": "rules", "lower_bound": "minimum transversal", "node_count": "transversals"}
"""Identifies the results that are not a `SetFamily`: `Rules`, `Minimum` and `Diagram`."""
_HINT_BY_KIND = {
    "positive border": "Call fs.certify(data=data, positive=sets, ...), or fibad certify DATA --positive FILE.",
    "negative border": "Call fs.certify(data=data, negative=sets, ...), or fibad certify DATA --negative FILE.",
    "transversals": "Call fs.certify_transversals(edges, sets), or fibad certify EDGES --transversals FILE.",
    "minimum transversal": "Call fs.certify_minimum(edges, members), or fibad certify EDGES --minimum FILE.",
    "frequent itemsets": "Call fs.certify(data=data, itemsets=sets, ...), or fibad certify DATA --itemsets FILE.",
    "closed itemsets": "Call fs.certify(data=data, itemsets=sets, closed=True, ...), or fibad certify DATA "
    "--itemsets FILE --closed.",
}
_DEFAULT_HINT = (
    "Only borders, itemsets, transversals and minimum costs can be certified. For the source itemsets of rules or "
    "patterns, call fs.certify(data=data, itemsets=sets, ...), or fibad certify DATA --itemsets FILE."
)
PLAIN_LISTS_HINT = "To test its sets regardless, pass them as plain lists (to_lists) or in a text file."
ITEMSET_KINDS = {"frequent itemsets", "closed itemsets"}


def check_kind(kind: str | None, expected_kind: str, allow_equivalent: bool = False) -> None:
    """Raise `InputError` if a result's `kind` is known and is not `expected_kind`.

    A negative border is the minimal transversals of the positive border's complements. With `allow_equivalent`, these
    two kinds are interchangeable, and so are the `ITEMSET_KINDS`.
    """
    is_equivalent = allow_equivalent and {kind, expected_kind} in ({"negative border", "transversals"}, ITEMSET_KINDS)
    if kind is not None and kind != expected_kind and not is_equivalent:
        raise InputError(
            f"Expected the {expected_kind}, but got a result of another kind: {kind}. "
            + _HINT_BY_KIND.get(kind, _DEFAULT_HINT)
        )


def convert_claimed_sets(sets: SetsLike, expected_kind: str, row_count: int | None = None) -> SetFamily:
    """Return the sets of a claim as a complete family. `row_count` converts fractional supports to counts."""
    for kind in (kind for attribute, kind in _KIND_BY_ATTRIBUTE.items() if hasattr(sets, attribute)):
        check_kind(kind, expected_kind, allow_equivalent=True)
    if isinstance(sets, ResultStream):  # only its batches record their kind and completeness
        batches = (convert_claimed_sets(batch, expected_kind) for batch in sets.iter_batches())
        sets = ResultStream(
            batches, lambda batch: batch if batch.supports is None else zip(batch, batch.supports, strict=True)
        )
    if type(sets) is list and sets and all(map(_is_pyfim_pair, sets)):  # several times faster than the general case
        family = replace(
            as_family([pair[0] for pair in sets]), supports=np.array([pair[1] for pair in sets]), rows=row_count
        )
    else:
        family = check_conversion(sets, as_family(sets, rows=row_count))
    check_kind(family.kind, expected_kind, allow_equivalent=True)
    family.require_complete("certify")
    return family


def _is_pyfim_pair(entry: Any) -> bool:
    return type(entry) is tuple and len(entry) == 2 and type(entry[0]) is tuple and type(entry[1]) is int


def convert_data(data: DataLike | None, budget: Budget) -> Any:
    """Return the transactions of a claim, which may be partitioned, or None without `data`."""
    return None if data is None else check_conversion(data, as_scannable(data, budget))


def check_conversion(original: Any, family: F) -> F:
    """Return `family`, after comparing it with the built-in collections from which it was converted.

    The miners and backends use the same conversion, so the checker cannot rely on it. The comparison is skipped if
    `original` has an element that is not a label of `family`, such as a support or padding (None, NaN or blank text).
    """
    if not isinstance(original, BUILTIN_COLLECTIONS) or not set(map(type, original)).issubset(BUILTIN_COLLECTIONS):
        return family
    labels, index_by_label = family.labels, {label: index for index, label in enumerate(family.labels)}
    try:
        members = itertools.chain.from_iterable(iter_within_limits(original, "the input sets"))
        items = np.fromiter(map(index_by_label.__getitem__, members), np.int32)
    except (KeyError, TypeError):
        return family
    expected = renumber_sets(np.cumsum([0, *map(len, original)]), items, labels, labels)
    if not (np.array_equal(expected.offsets, family.offsets) and np.array_equal(expected.items, family.items)):
        raise SolverError("The converted SetFamily differs from the input sets, so there is no verdict.")
    return family


def renumber_claimed_sets(family: SetFamily, universe: tuple[Label, ...], hint: str = "") -> FlatSets:
    """Return `family` over `universe`, without supports. An item outside it raises `InputError`, with `hint`."""
    labels = universe if family.labels == universe else match_known_labels(family.labels, universe)
    if unknown := set(labels).difference(universe):
        for label in (label for label in itertools.compress(labels, family.item_counts) if label in unknown):
            raise InputError(
                f"The claim has the item {label!r:.60}, which is not in the universe of {len(universe):,} items. "
                f"The claim or the data was probably parsed incorrectly, or the claim is for other data.{hint}"
            )
    return renumber_sets(family.offsets, family.items, labels, universe)


def to_flat_sets(family: SetFamily | PartitionedTransactions, universe: tuple[Label, ...]) -> FlatSets:
    if isinstance(family, PartitionedTransactions):
        return to_flat_sets(family.catalog, universe)._replace(partitions=family)
    return renumber_sets(family.offsets, family.items, family.labels, universe)


def to_family(sets: FlatSets, universe: tuple[Label, ...]) -> SetFamily:
    return SetFamily(sets.offsets, sets.items, universe)
