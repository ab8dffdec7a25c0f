"""Turning a failed check into a witness, which is a set that refutes the claim, and a reason.

Like the checker, this module does its own counting, so a faulty backend or prover cannot refute a true claim. A set is
frequent if its count is at least `Claim.min_count`.
"""

import numpy as np

from fibad_solver.certification.checker.claim import Claim, FlatSets, ProofError, Role, sort_sets
from fibad_solver.certification.checker.partitions import recount_families
from fibad_solver.certification.checker.recount import build_tidsets
from fibad_solver.core.labels import format_label, format_set
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import SolverError


class RefutationError(Exception):
    """The claim is false. The message is the set `witness` followed by `predicate`."""

    def __init__(self, claim: Claim, items: np.ndarray, predicate: str) -> None:
        self.witness = frozenset(claim.labels[item] for item in items)
        super().__init__(f"{format_set(self.witness)} {predicate}.")


def explain_invalid_set(claim: Claim, role: Role, items: np.ndarray, budget: Budget) -> Exception:
    """Return the error to raise for a set that failed a check. `claim` has only the families that the user listed."""
    if role not in claim.families:
        return explain_gap(claim, items, budget)
    if claim.kind == "transversals" and role != "negative":  # only a saved claim has such families, for its proof
        return ProofError(f"its {role} set {_format_items(claim, items)} is wrong")
    sets, count = claim.families[role], _count_set(claim, items)
    indices = np.flatnonzero(_flag_dominating(sets, items, role) & (sets.sizes == len(items)))
    occurs = _describe_count(claim, count)
    is_listed = f"is listed as {role}" if claim.kind in ("borders", "dual") else "is listed"
    if not len(indices):
        predicate = f"{occurs}{' and is closed,' if claim.closed else ''} but is not listed"
    elif not _is_in_scope(claim, items):
        predicate = f"{is_listed} but {describe_scope_violation(claim, items)}"
    elif (count >= claim.min_count) == (role == "negative"):
        predicate = f"{is_listed} but {occurs}"
    elif len(indices) > 1:
        predicate = f"{is_listed} more than once"
    elif sets.supports is not None and sets.supports[indices[0]] != count:
        predicate = f"is listed with support {sets.supports[indices[0]]:,} but {occurs}"
    elif claim.rows.partitions is not None:
        predicate = "is listed but is not closed"
    elif role == "itemsets":
        counts = claim.rows.sum_weights_by_item(len(claim.labels), _count_exclusions(claim, items) == 0)
        closure = _format_items(claim, np.flatnonzero(counts == count))
        predicate = f"is listed but is not closed: {closure} also {occurs}"
    else:
        return _explain_interior_set(claim, role, items, budget)
    return RefutationError(claim, items, predicate)


def _explain_interior_set(claim: Claim, role: Role, items: np.ndarray, budget: Budget) -> Exception:
    """Return the error to raise for a listed set that is frequent and not maximal, or infrequent and not minimal."""
    sets, _ = sort_sets(claim.families[role])
    violation = "is not maximal: it lies under" if role == "positive" else "is not minimal: it lies above"
    for index in np.flatnonzero(_flag_dominating(sets, items, role) & (sets.sizes != len(items))):
        return RefutationError(
            claim, items, f"{violation} the listed set {_format_items(claim, sets.get_items(int(index)))}"
        )
    border_set = _move_to_border(claim, items, budget)
    if _is_in_scope(claim, border_set):
        return explain_gap(claim, border_set, budget)
    description = f"{_format_items(claim, border_set)}, which {_describe_count(claim, _count_set(claim, border_set))}"
    return RefutationError(claim, items, f"{violation} {description}")


def explain_gap(claim: Claim, items: np.ndarray, budget: Budget) -> Exception:
    """Return the error to raise for a set that is neither under a listed positive set nor above a listed negative one.

    Its witness is an unlisted set of the true border. It is a `SolverError` if the recount does not refute the claim.
    """
    # For partitioned data `items` itself is the witness, because each greedy step would scan all partitions.
    items = _move_to_border(claim, items, budget) if claim.rows.partitions is None else items
    count = _count_set(claim, items)
    role: Role = "positive" if count >= claim.min_count else "negative"
    if (
        role not in claim.families
        or not _is_in_scope(claim, items)
        or _flag_dominating(claim.families[role], items, role).any()
    ):
        return SolverError("The backend or the prover gave a wrong result, so there is no verdict. Try another.")
    relation = "under" if role == "positive" else "above"
    noun = f"{role} set" if claim.kind != "transversals" and len(claim.families) > 1 else "set"
    return RefutationError(claim, items, f"{_describe_count(claim, count)} and lies {relation} no listed {noun}")


def _move_to_border(claim: Claim, items: np.ndarray, budget: Budget) -> np.ndarray:
    """Greedily grow a frequent set to a maximal one, or shrink an infrequent set to a minimal one."""
    weights, is_growing = claim.row_weights, _count_set(claim, items) >= claim.min_count
    candidates = np.setdiff1d(np.flatnonzero(claim.item_counts >= claim.min_count), items) if is_growing else items
    exclusions = _count_exclusions(claim, items)
    for item, tidset in zip(candidates, build_tidsets(claim, candidates, 0, budget).bits, strict=False):
        budget.check()
        is_excluded = np.unpackbits(tidset.view(np.uint8), count=len(weights), bitorder="little") == 0
        new_exclusions = exclusions + is_excluded if is_growing else exclusions - is_excluded
        if (weights[new_exclusions == 0].sum() >= claim.min_count) == is_growing:
            exclusions, items = new_exclusions, np.setxor1d(items, [item])
    return items


def _count_exclusions(claim: Claim, items: np.ndarray) -> np.ndarray:
    """Return for each row the number of `items` that a transaction lacks, or that an edge contains."""
    overlaps = claim.rows.count_overlap(items)
    return overlaps if claim.kind == "transversals" else len(items) - overlaps


def _count_set(claim: Claim, items: np.ndarray) -> int:
    if claim.rows.partitions is not None:
        return int(recount_families(claim, [FlatSets(np.array([0, len(items)]), items)], Budget())[0][0])
    return int(claim.row_weights[_count_exclusions(claim, items) == 0].sum())


def _flag_dominating(sets: FlatSets, items: np.ndarray, role: Role) -> np.ndarray:
    """Flag the `sets` that are supersets of `items` if `role` is "positive", and otherwise those that are subsets."""
    return sets.count_overlap(items) == (len(items) if role == "positive" else sets.sizes)


def _is_in_scope(claim: Claim, items: np.ndarray) -> bool:
    return bool(claim.scope.flag_members(FlatSets(np.array([0, len(items)]), items))[0])


def _format_items(claim: Claim, items: np.ndarray) -> str:
    return format_set([claim.labels[item] for item in items])


def describe_scope(claim: Claim) -> str:
    """Return the constraints of a claim as text, which is empty if there are none."""
    conditions = [] if claim.scope.max_size is None else [f"size at most {claim.scope.max_size:,}"]
    conditions += [
        f"{quantifier} of {format_set([claim.labels[item] for item in items], max_items=len(items))}"
        for quantifier, items in (("all", claim.scope.required), ("none", claim.scope.forbidden))
        if items
    ]
    return " and ".join(conditions)


def describe_scope_violation(claim: Claim, items: np.ndarray) -> str:
    if missing := np.setdiff1d(claim.scope.required, items).tolist():
        return f"lacks the required item {format_label(claim.labels[missing[0]])}"
    if forbidden := set(claim.scope.forbidden).intersection(items.tolist()):
        return f"contains the forbidden item {format_label(claim.labels[min(forbidden)])}"
    return f"is larger than the bound of {claim.scope.max_size:,}"


def _describe_count(claim: Claim, count: int) -> str:
    if claim.kind in ("borders", "itemsets"):
        return f"occurs {'only ' if 0 < count < claim.min_count else ''}{'once' if count == 1 else f'{count:,} times'}"
    if claim.kind == "dual":
        return f"lies under {'a' if count else 'no'} listed positive set"
    if not count:
        return "meets every edge"
    return f"misses {count:,} of the edges" if claim.weights is None else f"misses edges of weight {count:,}"
