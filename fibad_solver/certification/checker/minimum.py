"""Checking a proof that no transversal is cheaper than a given one, in integer arithmetic.

A subproblem fixes some items to 0 or 1. A step gives each edge a multiplier >= 0. The reduced cost of an item is its
scaled cost minus the multipliers of its edges. A transversal intersects every edge, so its scaled cost is at least the
sum of all multipliers and of its items' reduced costs. The minimum of that sum over a subproblem is a lower bound.

A step may instead partition the items into components that no edge connects. If some transversal is cheaper, then it
is cheaper within one component, and stays cheaper when it takes the claimed set's values in all others. The proof
then restarts with one such subproblem per component.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibad_solver.certification.checker.claim import Claim, FlatSets, ProofError, as_read_only
from fibad_solver.runtime.budget import Budget

FREE = -1
"""The state of an item that is not fixed to 0 or 1."""
MAX_SCALED_TOTAL = 2**62
"""The scaled costs, and the multipliers of a step, each sum to less than this. No reduced cost then overflows."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MinimumClaim(Claim):
    """`members` is a cheapest transversal of the edges in `rows`, among those in `scope`."""

    costs: np.ndarray
    """An integer >= 0 per item."""
    members: np.ndarray
    cost_denominator: int
    """`costs` divided by this are the item weights that the user gave. They are unrelated to `Claim.weights`."""
    scale: int
    """The fixed-point factor of the multipliers, >= 1. A *scaled* cost is a cost times this."""

    def compute_cost(self, items: np.ndarray) -> int:
        return sum(self.costs[np.unique(items)].tolist())

    @cached_property
    def cost(self) -> int:
        return self.compute_cost(self.members)

    @cached_property
    def cost_step(self) -> int:
        """A divisor of every cost, and so the least amount by which another set can be cheaper."""
        return max(1, int(np.gcd.reduce(self.costs)))


class Subproblem(NamedTuple):
    states: np.ndarray
    """0, 1 or `FREE` for each item. It is read-only."""
    depth: int
    """The number of open subproblems of its component that are below this one on the stack."""
    lower_bound: int
    """A bound on the cost, in the units of `MinimumClaim.costs`. Only the minimum over the stack bounds the optimum."""
    is_root: bool = False
    """Whether this is the initial subproblem of its component."""


class Step(NamedTuple):
    multipliers: np.ndarray
    branch_item: int | None
    components: np.ndarray | None = None
    """If given, an integer per item that identifies its component. The other fields are then ignored."""


def iter_lower_bounds(claim: MinimumClaim, get_step: Callable[[Subproblem], Step], budget: Budget) -> Iterator[int]:
    """Apply the untrusted steps from `get_step`. Before each, yield the proved lower bound on the minimum cost.

    The claim is proved if the iterator ends without an exception. `claim.members` must have passed `find_violation`.
    """
    stack = _build_roots(claim, np.zeros(len(claim.labels), np.int64), 0, budget)
    while stack:  # if there is a cheaper transversal, then some subproblem on the stack has one
        yield (lower_bound := min(subproblem.lower_bound for subproblem in stack))
        budget.check_memory(len(stack) * len(claim.labels), "the open subproblems of the proof")
        if (step := get_step(stack[-1])).components is None:
            stack[-1:] = _apply_step(claim, stack[-1], step)
        else:
            stack = _build_roots(claim, np.array(step.components, np.int64), lower_bound, budget)


def _build_roots(claim: MinimumClaim, components: np.ndarray, lower_bound: int, budget: Budget) -> list[Subproblem]:
    """Return a subproblem per component, in which the items of all others have their values in `claim.members`."""
    # Component 0 is always included, so that a claim without items still has one subproblem.
    edges, component_ids = claim.rows, np.union1d(components, 0)
    if components.shape != claim.costs.shape or not np.array_equal(
        components[edges.items], np.repeat(components[edges.items[edges.offsets[:-1]]], edges.sizes)
    ):
        raise ProofError("a step does not give each item and each edge one component")
    budget.check_memory(len(component_ids) * len(components), "the open subproblems of the proof")
    states, is_member = np.full(len(components), FREE, np.int8), np.isin(np.arange(len(components)), claim.members)
    states[list(claim.scope.required)], states[list(claim.scope.forbidden)] = 1, 0
    return [
        Subproblem(as_read_only(np.where(components == component, states, is_member), np.int8), 0, lower_bound, True)
        for component in component_ids
    ]


def _apply_step(claim: MinimumClaim, subproblem: Subproblem, step: Step) -> list[Subproblem]:
    """Return the subproblems that replace `subproblem`: none if it is closed, and two if the step branches."""
    states, item = subproblem.states.copy(), step.branch_item
    multipliers = as_read_only(np.array(step.multipliers))
    total = sum(multipliers.tolist())
    if multipliers.shape != claim.rows.sizes.shape or multipliers.min(initial=0) < 0:
        raise ProofError("a step does not have one multiplier >= 0 per edge")
    if max(total, claim.scale * sum(claim.costs.tolist()), claim.scale) >= MAX_SCALED_TOTAL:
        raise ProofError("its scale or its multipliers are too large")
    reduced_costs = claim.scale * claim.costs - claim.rows.sum_weights_by_item(len(states), multipliers)
    bound = total + sum(reduced_costs[(states == 1) | ((states == FREE) & (reduced_costs < 0))].tolist())
    gap = claim.scale * (claim.cost - claim.cost_step) - bound
    if gap < 0:
        return []
    # Reduced-cost fixing: the opposite value of a fixed item would raise `bound` by more than `gap`.
    is_fixed = (states == FREE) & (np.abs(reduced_costs) > min(gap, MAX_SCALED_TOTAL))
    states[is_fixed] = reduced_costs[is_fixed] < 0
    lower_bound = max(subproblem.lower_bound, -(-bound // (claim.scale * claim.cost_step)) * claim.cost_step)
    children = [states]
    if item is not None and states[item] == FREE:
        children.append(states.copy())
        children[0][item], children[1][item] = 0, 1
    return [
        Subproblem(as_read_only(child, np.int8), depth, lower_bound)
        for depth, child in enumerate(children, subproblem.depth)
    ]


def find_violation(claim: MinimumClaim, items: np.ndarray) -> int | None:
    """Return None if `items` is a transversal in scope, -1 if it is out of scope, and otherwise an edge it misses.

    `items` may come from a prover. It is out of scope unless it is strictly ascending indices into `claim.labels`.
    """
    is_valid = np.array_equal(items, np.intersect1d(items, np.arange(len(claim.labels))))
    if not (is_valid and claim.scope.flag_members(FlatSets(np.array([0, len(items)]), items))[0]):
        return -1
    return next(iter(np.flatnonzero(claim.rows.count_overlap(items) == 0).tolist()), None)
