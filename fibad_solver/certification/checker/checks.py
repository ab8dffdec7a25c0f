"""The checks of a claim about borders or transversals, which both `certify` and `verify` run.

1. Each positive set is maximal frequent, and each negative set is minimal infrequent.
2. No set is listed twice. With 1, each family is a subfamily of the true border.
3. The gap formula is unsatisfiable: every set is a subset of a positive set or a superset of a negative set.

A border is an antichain, so an unlisted set of the true border would be a model, and by 3 there is none. If the claim
has a `Scope`, then each listed set in 1 and each model in 3 must also satisfy its constraints.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from fibad_solver.certification.checker.claim import (
    Claim,
    CounterexampleError,
    FlatSets,
    ProofError,
    Role,
    as_read_only,
    sort_sets,
)
from fibad_solver.certification.checker.proof import GapFormula, ProofChecker
from fibad_solver.certification.checker.recount import recount_family
from fibad_solver.kernels.primitives import kernel
from fibad_solver.runtime.budget import Budget

_BYTES_PER_CLAUSE = 160
"""Estimated size of a short clause as a Python list."""

FamilyDeriver = Callable[[Claim, Budget], Mapping[Role, FlatSets]]
"""Returns the families that the proof needs and the claim does not list. It is not trusted."""
ProofChunks = Generator[tuple[int, np.ndarray], None, None]
"""The interleaved LRAT chunks of one or more proofs, each with the index of its proof."""
ProofSource = Callable[[GapFormula, Budget], ProofChunks]
"""Searches for proofs, or reads one. It is not trusted."""


def check_claim(claim: Claim, derive: FamilyDeriver | None, source: ProofSource, budget: Budget) -> Claim:
    """Return a true claim with all its families, sorted and counted.

    The last chunk that is read from `source` belongs to the accepted proof, so a caller can identify that proof.
    Raise `InvalidSetError` for a wrong set, `CounterexampleError` for a gap, and `ProofError` for a wrong proof.
    """
    families: dict[Role, FlatSets] = {}
    checked = replace(claim, families=families)
    families |= {role: _check_family(checked, role, sets, budget) for role, sets in claim.families.items()}
    _check_singletons(checked)
    derived = derive(checked, budget).items() if derive else ()
    families |= {role: _check_family(checked, role, sets, budget) for role, sets in derived if role not in families}
    formula, checkers = build_gap_formula(checked, budget), dict[int, ProofChecker]()
    with closing(source(formula, budget)) as chunks:
        for proof_index, steps in chunks:
            if proof_index not in checkers:
                checkers[proof_index] = ProofChecker(formula, budget)
            if checkers[proof_index].check_chunk(steps):
                return checked
    raise ProofError("it ends before it derives the empty clause")


def _check_family(claim: Claim, role: Role, sets: FlatSets, budget: Budget) -> FlatSets:
    """Run checks 1 and 2, compare the stated supports, and return the sorted sets with their counts."""
    budget.check()
    sets, is_duplicate = sort_sets(sets)
    if role != "positive":
        sets.require_all(claim.scope.flag_members(sets, role == "left_out"), role)
    counts = recount_family(claim, sets, role, budget)
    sets.require_all(~is_duplicate, role)
    return sets.confirm_supports(counts, role)


def _check_singletons(claim: Claim) -> None:
    """Raise `CounterexampleError` if the gap has a singleton.

    Each infrequent singleton in scope is then a listed negative set, so its item needs no variable in the gap formula.
    """
    is_frequent, families = claim.item_counts >= claim.min_count, claim.families
    if "positive" in families and claim.kind != "transversals":
        for item in np.flatnonzero(is_frequent & (families["positive"].sum_weights_by_item(len(claim.labels)) == 0)):
            raise CounterexampleError(np.array([item]))
    if "negative" in families and claim.row_weights.sum() >= claim.min_count:
        unlisted = np.setdiff1d(np.flatnonzero(~is_frequent), families["negative"].singleton_items)
        for item in unlisted[claim.scope.flag_members(FlatSets(np.arange(len(unlisted) + 1), unlisted))]:
            raise CounterexampleError(np.array([item]))


def build_gap_formula(claim: Claim, budget: Budget) -> GapFormula:
    """Return a formula whose models are the sets that are in no positive set and contain no negative set.

    The families must have passed the recount. A forbidden item or a negative singleton is then in no other negative
    set and in no model, so it needs no variable.
    """
    item_count = len(claim.labels)
    negative_families = [claim.families[role] for role in ("negative", "left_out") if role in claim.families]
    if claim.needs_positive:
        # If delta > 0, the clauses of the `left_out` sets replace the encoding of the required items.
        positive_side, scope = claim.families["positive"], claim.scope._replace(required=())
        sort_keys = -positive_side.sum_weights_by_item(item_count)
    else:
        positive_side, scope = claim.rows, claim.scope
        sort_keys = -claim.item_counts if claim.weights is None else positive_side.sum_weights_by_item(item_count)
    # Variables are ordered by their number of positive occurrences. Saved certificates depend on this order.
    items = np.argsort(sort_keys, kind="stable")
    items = items[
        ~np.isin(items, np.concatenate([scope.forbidden, *(sets.singleton_items for sets in negative_families)]))
    ]
    variable_by_item = np.zeros(item_count, np.int32)
    variable_by_item[items] = np.arange(1, len(items) + 1)

    required_clauses, selector_count = _encode_required_items(
        claim.rows, scope.required, variable_by_item, len(items), budget
    )
    variable_count, max_size = len(items) + selector_count, scope.max_size
    max_size = max_size if max_size is not None and max_size < len(items) else None
    counter_clauses = [] if max_size is None else _encode_size_bound(len(items), max_size, variable_count, budget)
    variable_count += 0 if max_size is None else (len(items) + 1) * (max_size + 1)

    scope_clauses = required_clauses + counter_clauses
    scope_literals = [literal for clause in scope_clauses for literal in clause]
    set_count = sum(len(sets.sizes) for sets in (positive_side, *negative_families))
    positive_size = len(positive_side.sizes) * len(items) if claim.needs_positive else len(positive_side.items)
    max_literal_count = positive_size + sum(len(sets.items) for sets in negative_families) + len(scope_literals)
    budget.check_memory(4 * max_literal_count + 8 * set_count, "the gap formula")
    offsets, literals, count = np.zeros(set_count + 1, np.int64), np.empty(max_literal_count, np.int32), 0
    for sets, sign in [(positive_side, 1), *((sets, -1) for sets in negative_families)]:
        budget.check()
        universe = as_read_only(np.sort(items), np.int32)
        count = _append_clauses(
            sets.offsets,
            sets.items,
            sign,
            claim.needs_positive and sign > 0,
            universe,
            variable_by_item,
            offsets,
            literals,
            count,
        )
    offsets = np.append(offsets[:count], np.cumsum([offsets[count], *map(len, scope_clauses)]))
    literals[offsets[count] : offsets[-1]] = scope_literals
    arrays = as_read_only(offsets), as_read_only(literals[: offsets[-1]], np.int32), as_read_only(items)
    return GapFormula(*arrays, selector_count, variable_count, max_size, count + len(required_clauses))


def _encode_required_items(
    edges: FlatSets, required: tuple[int, ...], variable_by_item: np.ndarray, last_variable: int, budget: Budget
) -> tuple[list[list[int]], int]:
    """Encode that each required item is true and has a critical edge. Also return the number of selectors.

    An edge is critical for an item if that is its only true item. Without this condition, a transversal in which the
    required item is redundant would be a model.
    """
    clauses, selector_count, literal_count = [], 0, 0
    for item in required:
        incident_edges = np.flatnonzero(edges.count_overlap([item]))
        literal_count += int(edges.sizes[incident_edges].sum())
        budget.check_memory(_BYTES_PER_CLAUSE * literal_count, "the clauses of the required items")
        selectors = range(last_variable + selector_count + 1, last_variable + selector_count + len(incident_edges) + 1)
        clauses += [[int(variable_by_item[item])] if variable_by_item[item] else [], list(selectors)]
        for selector, edge in zip(selectors, incident_edges.tolist(), strict=True):
            budget.check()
            others = variable_by_item[edges.get_items(edge)].tolist()
            clauses += [[-selector, -other] for other in others if other and other != variable_by_item[item]]
        selector_count += len(incident_edges)
    return clauses, selector_count


def _encode_size_bound(item_count: int, max_size: int, last_variable: int, budget: Budget) -> list[list[int]]:
    """Encode that at most `max_size` of the first `item_count` variables are true (Sinz's sequential counter)."""
    budget.check_memory(_BYTES_PER_CLAUSE * 2 * item_count * (max_size + 1), "the clauses of the size bound")
    # Row i has for each level the variable that is true if more than `level` of the first i variables are.
    counters = last_variable + 1 + np.arange((item_count + 1) * (max_size + 1)).reshape(-1, max_size + 1)
    clauses = []
    for variable in range(1, item_count + 1):
        budget.check()
        previous, current = counters[variable - 1 : variable + 1].tolist()
        for level, counter in enumerate(current):
            increment = [-variable, -previous[level - 1], counter] if level else [-variable, counter]
            clauses += [[-previous[level], counter], increment]
    return [*clauses, [-int(counters[-1, -1])]]


@kernel
def _append_clauses(
    set_offsets: np.ndarray,
    items: np.ndarray,
    sign: int,
    is_complemented: bool,
    universe: np.ndarray,
    variable_by_item: np.ndarray,
    offsets: np.ndarray,
    literals: np.ndarray,
    clause_count: int,
) -> int:
    """Append a clause per set, or per complement of a set in `universe`, and return the new `clause_count`.

    It states that some item is true if `sign` is 1, and that some item is false if it is -1. An item without a variable
    is omitted, and so is the clause of a negative singleton.
    """
    for index in range(len(set_offsets) - 1):
        members, end = items[set_offsets[index] : set_offsets[index + 1]], offsets[clause_count]
        for item in universe if is_complemented else members:
            is_omitted = is_complemented and np.searchsorted(members, item) < np.searchsorted(members, item + 1)
            if variable_by_item[np.uint64(item)] and not is_omitted:
                literals[np.uint64(end)] = sign * variable_by_item[np.uint64(item)]
                end += 1
        offsets[clause_count + 1] = end
        clause_count += sign > 0 or len(members) != 1
    return clause_count
