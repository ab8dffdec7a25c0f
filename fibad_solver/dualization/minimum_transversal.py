"""A minimum-cost transversal of a hypergraph."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from fibad_solver.core.family import Label
from fibad_solver.core.labels import format_set
from fibad_solver.dualization.make_problem import ItemWeight, ProblemOptions, describe_problem
from fibad_solver.dualization.min_cost.covering import CostBounds, Covering, normalize_costs
from fibad_solver.dualization.min_cost.optimize import minimize_cost
from fibad_solver.io.objects import SetsLike
from fibad_solver.kernels.primitives import Mask
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import FractionLike, InputError, TimeLimitError, build_options


@dataclass(frozen=True, repr=False)
class Minimum:
    """The best transversal that ``minimum_transversal`` found, with a lower bound on the minimum cost.

    Attributes
    ----------
    members : frozenset
        The items of the transversal.
    cost : int or float
        Their total weight, which is an int if every weight is an integer.
    lower_bound : int or float
        No transversal costs less than this.
    optimal : bool
        Whether ``cost`` equals ``lower_bound``. It is false only if the time limit expired. This is the search's own
        result, for which ``certify_minimum`` gives a checked proof.
    problem : mapping of str to object
        The costs and the constraints, as JSON values. If ``certify_minimum`` refutes this result under different
        ones, it raises ``InputError`` instead of ``RefutationError``.
    """

    members: frozenset[Label]
    cost: int | float
    lower_bound: int | float
    optimal: bool
    problem: Mapping[str, object] | None = field(default=None, compare=False)

    @property
    def verdict(self) -> str:
        """The cost and its status as text."""
        status = "optimal" if self.optimal else f"possibly not optimal; the lower bound is {self.lower_bound:,}"
        return f"cost {self.cost:,}, {status}"

    def __repr__(self) -> str:
        return f"<Minimum {format_set(self.members, max_items=8)}: {self.verdict}>"


@public_function
def minimum_transversal(
    edges: SetsLike,
    weights: Mapping[Label, ItemWeight] | None = None,
    delta: int | FractionLike = 0,
    time_limit: float | None = None,
    *,
    edge_weights: Iterable[int] | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    memory_limit: int | str | None = None,
) -> Minimum:
    """Find a minimum-cost set of items that intersects all but at most ``delta`` edges.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges.
    weights : mapping of hashable to number, optional
        The cost of each item, from 0 to 1e9. The default is 1. Weights may be rounded if their sum has more than
        15 digits, including decimal places.
    delta : int or fraction, default 0
        Maximum number of edges that the set may miss, or a fraction of the edges such as ``"5%"``.
    time_limit : float, optional
        Maximum run time in seconds. The problem is NP-hard, and at the limit the best set so far is returned.
    edge_weights : iterable of int, optional
        A positive integer per edge. ``delta`` then bounds the total weight of the missed edges.
    required : iterable of hashable, optional
        Items that the set contains, even if they are redundant.
    forbidden : iterable of hashable, optional
        Items that the set does not contain.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Minimum
        The set, its cost and a lower bound. Only required items can be redundant in it.

    Raises
    ------
    InputError
        If an argument is invalid, or if no transversal exists.
    TimeLimitError
        If ``time_limit`` expires while the arguments are converted.
    MemoryLimitError
        If the hypergraph exceeds ``memory_limit``.

    Examples
    --------
    >>> minimum_transversal([{1, 2}, {2, 3}], weights={2: 2.5})
    <Minimum {1, 3}: cost 2.0, optimal>
    """
    options = build_options(ProblemOptions, {**locals(), "order": "cheapest"})
    budget = Budget(time_limit=time_limit, memory_limit=memory_limit)
    with budget.activate():  # `public_function` does not see a positional `time_limit`
        problem = normalize_costs(original := options.build_problem(edges))
    covering, unit = Covering.from_problem(problem, budget), problem.cost_unit
    is_required, is_allowed = covering.build_mask(problem.part.required), ~covering.build_mask(problem.part.forbidden)
    _check_feasibility(covering, is_allowed)

    def unscale_cost(cost: int) -> int | float:
        return int(cost * unit) if unit.denominator == 1 else float(cost * unit)

    bounds = CostBounds.from_transversal(covering, is_allowed, ~is_required)
    with contextlib.suppress(TimeLimitError):
        for _ in minimize_cost(covering, bounds, is_required, is_allowed & ~is_required, budget):
            stage = f"best cost {unscale_cost(bounds.upper_bound):,}, lower bound {unscale_cost(bounds.lower_bound):,}"
            budget.report_progress(f"{stage}, nodes", int(budget.statistics["nodes"]))
    cost = covering.compute_cost(is_selected := covering.remove_redundant(bounds.incumbent, ~is_required))
    members = frozenset(problem.edges.labels[vertex] for vertex in np.flatnonzero(is_selected).tolist())
    return Minimum(
        members,
        unscale_cost(cost),
        unscale_cost(bounds.lower_bound),
        bounds.lower_bound == cost,
        describe_problem(original),
    )


def _check_feasibility(covering: Covering, is_allowed: Mask) -> None:
    """Raise `InputError`, naming an edge that cannot be hit, unless the allowed vertices are a transversal."""
    if (missed := covering.compute_missed_weight(is_allowed)) > covering.delta:
        edge = int(np.argmin(covering.count_hits(is_allowed)))
        is_empty = covering.edge_starts[edge] == covering.edge_starts[edge + 1]
        cause = f"edge {edge + 1:,} is empty" if is_empty else f"every item of edge {edge + 1:,} is forbidden"
        detail = f", and every set misses at least {missed:,} but delta is {covering.delta:,}" if covering.delta else ""
        raise InputError(f"There is no transversal: {cause}{detail}.")
