"""The borders of an arbitrary monotone predicate, which can only be called and may be slow.

The search treats both borders alike. The negative side looks for minimal sets that fail the predicate, and the positive
side for minimal sets whose removal from the universe satisfies it. Such a set, minimal or not, is a *member* of its
side. A superset of a member is a member, and every member of one side intersects every member of the other.

A step takes a *seed*: a maximal set that contains no known minimal member of its side. If the seed is a member, it is
shrunk to a new minimal one. If not, its complement is a minimal member of the other side. On the positive side this is
Dualize & Advance, and on the negative side it is MARCO.

Shrinking is cheap near the known minimal members, where earlier calls show most items to be required. So a seed is
restricted to a *scope*: their union and a few *unused* items, which are in none of them. The scope grows while its
seeds are not members, up to the universe.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fibad_solver.core.borders import Borders, Side
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.inverted_index import InvertedIndex
from fibad_solver.core.labels import format_set, sort_labels
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import (
    InputError,
    LimitError,
    attach_partial_result,
    check_keywords,
    validate_choice,
    validate_collection,
    validate_optional_integer,
)
from fibad_solver.sat.solvers.sat import SatQueries

Items = frozenset[Label]
Predicate = Callable[[Items], Any]

_MAX_UNCHECKED_ITEMS = 1000
"""A shorter universe is read without checking the limits, which would take longer than a small search."""
_BYTES_PER_SET, _BYTES_PER_ITEM = 120, 24
"""Estimated sizes of a stored set, and of one of its items in a list and in the solver's clauses."""


@dataclass(frozen=True)
class PredicateTuning:
    positive_call_fraction: float = 1 / 32
    """Without `prefer`, the fraction of the calls that steps on the positive side get."""
    initial_positive_calls: int = 1
    """The number of calls that the positive side is charged in advance, so that a short search is not slowed down."""
    max_failed_seeds: int = 25
    """A scope grows after this many failed seeds, or half the size of the last minimal member if that is less."""
    scope_growth: int = 3
    """The factor by which the number of unused items in the scope then grows."""
    min_items_with_witnesses: int = 64
    """In a smaller universe, scopes are disabled once a witness reduces a seed, since shrinking is then cheap."""
    first_check_step: int = 64
    """Monotonicity is checked after this many steps, again whenever their number has doubled, and at the end."""


TUNING = PredicateTuning()


@dataclass(frozen=True)
class PredicateResult:
    """A predicate's verdict on a set, with a witness that saves ``borders_of`` further calls.

    Attributes
    ----------
    is_satisfied : bool
        Whether the set satisfies the predicate. This is also the truth value of the object.
    witness : iterable of hashable, optional
        If the set satisfies the predicate, a superset that does too, such as the clauses that a model satisfies.
        Otherwise a subset that also fails, such as an unsatisfiable core.

    Examples
    --------
    >>> def has_no_conflict(items):
    ...     return PredicateResult(False, {1, 2}) if {1, 2} <= items else True
    >>> borders_of(has_no_conflict, range(100)).negative.to_lists()
    [[1, 2]]
    """

    is_satisfied: bool
    witness: Iterable[Label] | None = None

    def __bool__(self) -> bool:
        return bool(self.is_satisfied)


@dataclass(frozen=True, repr=False)
class BordersOfTest(Borders):
    """The maximal sets that satisfy a predicate, and the minimal sets that fail it.

    Attributes
    ----------
    calls : int
        The number of calls of the predicate.
    """

    calls: int = 0

    @property
    def heading(self) -> str:
        """A one-line description."""
        return f"{super().heading}, after {self.calls:,} calls"


@check_keywords
def borders_of(
    holds: Predicate,
    universe: Iterable[Label],
    *,
    prefer: Side | None = None,
    max_calls: int | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> BordersOfTest:
    """Find the maximal sets that satisfy a monotone predicate, and the minimal sets that fail it.

    No set is tested twice, and a set of either border costs at most about one call per item.

    Parameters
    ----------
    holds : callable
        The predicate, which receives a frozenset and returns a bool or a ``PredicateResult``. If it is true for a set,
        it must be true for every subset.
    universe : iterable of hashable
        The items.
    prefer : {"positive", "negative"}, optional
        The border to search first, which matters if a limit stops the search. By default both borders advance.
    max_calls : int, optional
        Maximum number of calls of the predicate.
    time_limit, memory_limit
        As for ``borders``.

    Returns
    -------
    BordersOfTest
        Both borders in canonical order, and the number of calls.

    Raises
    ------
    InputError
        If an argument or a witness is invalid, or the predicate is detected not to be monotone, or it returns None or
        an object without ``__bool__``, such as a tuple.
    LimitError
        If a limit is exceeded. Its ``partial`` has the sets found so far, each of which is on its border.

    Examples
    --------
    >>> result = borders_of(lambda items: sum(items) <= 4, [1, 2, 3, 5])
    >>> result.positive.to_lists(), result.negative.to_lists()
    ([[1, 2], [1, 3]], [[5], [2, 3]])
    """
    if not callable(holds):
        raise InputError(f"holds, the first argument, must be a function of a set, got a {type(holds).__name__}.")
    validate_choice(prefer, "prefer", Side)
    validate_optional_integer(max_calls, "max_calls", 1)
    budget = Budget(time_limit=time_limit, memory_limit=memory_limit)
    search = _PredicateSearch(holds, _list_labels(universe, budget), budget, max_calls)
    with attach_partial_result(lambda _: search.build_result(is_complete=False)):
        search.run(prefer)
    return search.build_result(is_complete=True)


def _list_labels(universe: Any, budget: Budget) -> tuple[Label, ...]:
    if type(universe) in (range, set, frozenset) and len(universe) <= _MAX_UNCHECKED_ITEMS:
        return sort_labels(universe)
    validate_collection(universe, "universe")
    with budget.activate():
        return SetFamily.from_sets([universe]).labels


class _SideState:
    """The known members of one side.

    The solver has a variable per item, which is true if the item is in the argument of the predicate. `sign` times that
    variable is the literal for "the item is in the seed".
    """

    def __init__(self, labels: tuple[Label, ...], is_positive: bool) -> None:
        self.is_positive, self.sign = is_positive, -1 if is_positive else 1
        self.minimal_members: list[list[Label]] = []
        self.exclusions = dict(zip(labels, itertools.count(-self.sign, -self.sign)))
        """For each item, the literal that excludes it from the seed."""
        self.unused_exclusions = self.exclusions.copy()
        """The same for the items that are in no minimal member."""
        self.unused_scope_size = len(labels)
        """The scope includes this many unused items, the first in `unused_exclusions`."""
        self.remaining_failure_count = self.max_failure_count = 0
        """The scope grows once this many of its seeds have not been members."""
        self.index = InvertedIndex()
        """Known members, minimal or not. A set disjoint from one of them is not a member of the other side."""

    def list_removable(self, items: Items) -> list[Label]:
        """Return the items without which `items` still intersects every known member."""
        masks, hit_once, hit_twice = list(map(self.index.bits_by_item.__getitem__, items)), 0, 0
        for mask in masks:
            hit_twice |= hit_once & mask
            hit_once |= mask
        return [item for item, mask in zip(items, masks, strict=True) if mask & hit_twice == mask]


class _PredicateSearch:
    """Calls the predicate on the sets whose value cannot be inferred from known members."""

    def __init__(self, predicate: Predicate, labels: tuple[Label, ...], budget: Budget, max_calls: int | None) -> None:
        self._predicate, self._labels, self._budget, self._max_calls = predicate, labels, budget, max_calls
        self._universe, self._scope_selector = frozenset(labels), len(labels) + 1
        """The selector enables the clauses of the non-minimal members, for a scope smaller than the universe."""
        self._positive, self._negative = _SideState(labels, True), _SideState(labels, False)
        self._solver = SatQueries(len(labels) + 1)
        self._argument_hashes: set[int] = set()
        """A set whose hash is absent has not been tested. Storing the sets would take far more memory."""
        self._has_scopes = True
        self._call_count = self._byte_count = 0

    def run(self, prefer: Side | None) -> None:
        """Take steps until the universe has no seed. Both borders are then complete."""
        positive_call_count, step_count, has_seeds = TUNING.initial_positive_calls, 0, True
        while has_seeds:
            call_count = self._call_count
            self._budget.report_progress("calls of the predicate", call_count)
            is_positive_due = positive_call_count < TUNING.positive_call_fraction * call_count
            is_positive = prefer == "positive" if prefer else is_positive_due
            side, other = (self._positive, self._negative) if is_positive else (self._negative, self._positive)
            has_seeds = self._take_step(side, other)
            positive_call_count += self._call_count - call_count if is_positive else 0
            step_count += 1
            if not has_seeds or (step_count >= TUNING.first_check_step and step_count.bit_count() == 1):
                self._check_monotonicity(side, other)
                self._check_monotonicity(other, side)

    def build_result(self, is_complete: bool) -> BordersOfTest:
        removed, failing = (
            SetFamily.from_sets(side.minimal_members).reindex_labels(self._labels)
            for side in (self._positive, self._negative)
        )
        sides = [removed.complements().canonical(), failing.canonical()]
        positive, negative = sides if is_complete else map(SetFamily.mark_incomplete, sides)
        return BordersOfTest(positive, negative, calls=self._call_count)

    def _take_step(self, side: _SideState, other: _SideState) -> bool:
        """Process one seed, or enlarge the scope. Return False if the universe has no seed."""
        excluded = list(side.unused_exclusions.values())[side.unused_scope_size :] if self._has_scopes else []
        assumptions = [self._scope_selector if excluded else -self._scope_selector, *excluded]
        model = self._solver.find_extreme_model(side.sign, assumptions, self._budget)
        seed = frozenset([item for item, value in zip(self._labels, model, strict=False) if side.sign * value > 0])
        # Within a scope, the solver already ensures that the seed intersects the other side's members.
        is_possible = model and (excluded or other.index.all_intersect(seed))
        if is_possible and (member := self._test(side, other, seed)) is not None:
            self._has_scopes &= len(member) == len(seed) or len(self._labels) >= TUNING.min_items_with_witnesses
            self._add_minimal_member(side, self._shrink(side, other, member))
        elif model and not excluded:
            self._add_minimal_member(other, self._universe - seed)
        elif model and side.remaining_failure_count:
            side.remaining_failure_count -= 1
        else:
            side.unused_scope_size = TUNING.scope_growth * side.unused_scope_size + 1
            side.remaining_failure_count = side.max_failure_count
        return bool(model or excluded)

    def _shrink(self, side: _SideState, other: _SideState, member: Items) -> Items:
        """Return a minimal member within `member`.

        Trailing candidates are removed in groups, whose size doubles after a success and halves after a failure.
        Unused items are last, so that the scope grows slowly.
        """
        candidates, group_size = other.list_removable(member), 1
        candidates.sort(key=side.exclusions.__getitem__)
        candidates.sort(key=side.unused_exclusions.__contains__)
        while candidates:
            remainder = member.difference(candidates[-group_size:])
            is_possible = group_size == 1 or other.index.all_intersect(remainder)
            if is_possible and (subset := self._test(side, other, remainder)) is not None:
                member, group_size = subset, 2 * group_size
            elif group_size == 1:
                candidates.pop()
                continue
            else:
                group_size //= 2
            candidates = list(filter(set(other.list_removable(member)).__contains__, candidates))
        return member

    def _add_minimal_member(self, side: _SideState, member: Items) -> None:
        side.minimal_members.append(list(member))
        for item in side.unused_exclusions.keys() & member:
            del side.unused_exclusions[item]
        side.unused_scope_size = 0
        side.remaining_failure_count = side.max_failure_count = min(TUNING.max_failed_seeds, len(member) // 2)
        self._store_member(side, member, [])

    def _store_member(self, side: _SideState, member: Items, guard: list[int]) -> None:
        """Index `member`, and exclude its supersets from the seeds of `side` unless a literal of `guard` is true."""
        side.index.add(member)
        if self._has_scopes or not guard:
            self._solver.add_clause(guard + sorted(map(side.exclusions.__getitem__, member)), falsifies_model=not guard)
        self._byte_count += _BYTES_PER_SET + _BYTES_PER_ITEM * len(member)

    def _test(self, side: _SideState, other: _SideState, items: Items) -> Items | None:
        """Return a member of `side` within `items`, or None if `items` is not a member.

        `items` must intersect the known members of `other`, so a repeated argument can only be a member of `side`.
        """
        argument = self._universe - items if side.is_positive else items
        if (key := hash(argument)) in self._argument_hashes and not side.index.all_intersect(self._universe - items):
            return items
        if self._call_count == self._max_calls:
            raise LimitError(f"The limit of {self._max_calls:,} calls was reached before the borders were complete.")
        self._budget.deadline.check()
        self._budget.check_memory(self._byte_count + _BYTES_PER_SET * self._call_count, "the tested sets")
        self._call_count += 1
        self._argument_hashes.add(key)
        is_satisfied, member = _call_predicate(self._predicate, argument, self._universe)
        if is_satisfied == side.is_positive:
            return member  # The caller shrinks it, and stores the result.
        self._store_member(other, member, [-self._scope_selector])
        return None

    def _check_monotonicity(self, side: _SideState, other: _SideState) -> None:
        """Check that two supersets of the 1st, 2nd, 4th, ... minimal member of `side` are members.

        Nothing else can detect a non-monotone predicate, since the search never tests what it can infer.
        """
        for exponent in range(len(side.minimal_members).bit_length()):
            member = frozenset(side.minimal_members[2**exponent - 1])
            others = list(itertools.filterfalse(member.__contains__, self._labels))
            for superset in (self._universe, member | {others[exponent % len(others)]}) if others else ():
                if self._test(side, other, superset) is None:
                    failing, passing = sorted(
                        self._universe - items if side.is_positive else items for items in (member, superset)
                    )
                    raise InputError(
                        f"The predicate is not monotone: it is true for {format_set(passing)}, but not for "
                        f"the subset {format_set(failing)}. If it is closed under supersets instead, negate it."
                    )


def _call_predicate(predicate: Predicate, argument: Items, universe: Items) -> tuple[bool, Items]:
    """Return the verdict, and the member that its witness proves: of the positive side if the verdict is true."""
    result = predicate(argument)
    # An object without `__bool__`, such as a tuple or a generator, can be true although it represents a failure.
    if (verdict := getattr(result, "is_satisfied", result)) is None or not hasattr(verdict, "__bool__"):
        raise InputError(
            f"The predicate returned {result!r:.60} for {format_set(argument)}. It must return a bool or a "
            "PredicateResult whose is_satisfied is a bool."
        )
    if not isinstance(result, PredicateResult) or result.witness is None:
        return (True, universe - argument) if result else (False, argument)
    is_satisfied, witness = bool(verdict), frozenset(result.witness)
    member = universe - witness if is_satisfied else witness
    is_superset = is_satisfied and argument.isdisjoint(member) and len(witness) + len(member) == len(universe)
    if not (is_superset if is_satisfied else witness <= argument):
        raise InputError(
            f"The witness {format_set(witness)} for {format_set(argument)} is invalid: with is_satisfied="
            f"{is_satisfied}, it must be {'a superset within the universe' if is_satisfied else 'a subset'}."
        )
    return is_satisfied, member
