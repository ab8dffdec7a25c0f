"""Lower bounds by Lagrangian relaxation.

Each edge has a multiplier >= 0. The reduced cost of a vertex is its cost minus the multipliers of its edges. Every
transversal costs at least the sum of the multipliers and of the negative reduced costs, minus what missing edges of
weight `delta` can save. This is true for any multipliers, and optimal ones give the bound of the LP relaxation. Every
bound is computed by `compute_lower_bound`, with a margin for rounding, so inexact multipliers only cost time.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.min_cost.covering import Covering, get_edges, get_vertices
from fibad_solver.kernels.primitives import Floats, Ids, Mask, as_unsigned, copy_row, inline_kernel, kernel

_ROUNDING_MARGIN = 2.0**-51
"""An upper bound on twice the relative error of one floating-point addition."""


class SubgradientTuning(NamedTuple):
    """A named tuple, which kernels can read as a compile-time constant."""

    momentum: float = 0.85
    """The fraction of the previous direction that a step keeps. Lower values make the multipliers oscillate."""
    step_decay: float = 0.96
    """The factor on the step size after an iteration that did not improve the bound."""
    min_step_size: float = 0.004
    max_iterations: int = 600


TUNING = SubgradientTuning()


class DualSolution(NamedTuple):
    multipliers: Floats  # (edges,)
    reduced_costs: Floats  # (vertices,)

    @staticmethod
    def allocate(covering: Covering) -> "DualSolution":
        return DualSolution(np.zeros(len(covering.weights)), np.zeros(len(covering.costs)))


class SubgradientAscent:
    """Maximizes the Lagrangian bound of a problem without empty edges. Each iteration reads the edges once."""

    def __init__(self, covering: Covering) -> None:
        self._covering, self._current = covering, DualSolution.allocate(covering)
        cost_per_edge = covering.costs / np.maximum(1, np.diff(covering.vertex_starts))
        self._current.multipliers[:] = np.minimum.reduceat(cost_per_edge[covering.vertices], covering.edge_starts[:-1])
        self._direction, self._step_size, self._iterations = np.ones(len(covering.weights)), 1.0, 0
        self.best, self.bound = DualSolution.allocate(covering), -np.inf

    @property
    def is_finished(self) -> bool:
        return self._step_size < TUNING.min_step_size or self._iterations >= TUNING.max_iterations

    def run_slice(self, cutoff: int, work_limit: int) -> int:
        """Raise `bound` towards `cutoff` for about `work_limit`, and return the work done."""
        work_per_iteration = 1 + 2 * len(self._covering.edges)
        iterations = min(TUNING.max_iterations - self._iterations, 1 + work_limit // work_per_iteration)
        self._iterations += iterations
        self.bound, self._step_size = _run_iterations(
            self._covering, self._current, self.best, self._direction, self.bound, self._step_size, cutoff, iterations
        )
        return iterations * work_per_iteration

    def fix_by_reduced_cost(self, max_cost: float) -> tuple[Mask, Mask]:
        """Return the vertices that are in every transversal of cost <= `max_cost`, and those that are in none."""
        is_fixed = np.abs(self.best.reduced_costs) > max_cost - self.bound
        return is_fixed & (self.best.reduced_costs < 0), is_fixed & (self.best.reduced_costs > 0)


@inline_kernel
def compute_lower_bound(covering: Covering, vertices: Ids | range, edges: Ids | range, dual: DualSolution) -> float:
    """Return the bound of `dual.multipliers` on the subproblem of `vertices` and `edges`.

    The reduced costs of `vertices` are written to `dual`. Selecting a vertex with a positive reduced cost, or
    forbidding one with a negative reduced cost, raises the bound by the absolute value of that cost.
    """
    reduced_costs, delta, total, max_ratio = dual.reduced_costs, covering.delta, 0.0, 0.0
    for vertex in vertices:
        reduced_costs[as_unsigned(vertex)] = covering.costs[as_unsigned(vertex)]
    for edge in edges:
        multiplier = dual.multipliers[as_unsigned(edge)]
        if multiplier > 0:
            total += multiplier
            for vertex in get_vertices(covering, edge):
                reduced_costs[as_unsigned(vertex)] -= multiplier
            if covering.weights[edge] <= delta:
                max_ratio = max(max_ratio, multiplier / covering.weights[edge])
    bound, magnitude, max_reduced_cost = total - max_ratio * delta, total + max_ratio * delta, 0.0
    for vertex in vertices:
        bound += min(0.0, reduced_costs[as_unsigned(vertex)])
        magnitude += covering.costs[as_unsigned(vertex)] - reduced_costs[as_unsigned(vertex)]
        max_reduced_cost = max(max_reduced_cost, reduced_costs[as_unsigned(vertex)])
    return bound - _ROUNDING_MARGIN * (len(vertices) + len(edges)) * (magnitude + max_reduced_cost)


@kernel
def _run_iterations(
    covering: Covering,
    current: DualSolution,
    best: DualSolution,
    direction: Floats,
    best_bound: float,
    step_size: float,
    cutoff: int,
    iterations: int,
) -> tuple[float, float]:
    """Take subgradient steps from `current`, and update `best`. Return the bound of `best` and the next step size."""
    multipliers, reduced_costs = current
    for _ in range(iterations):
        bound = compute_lower_bound(covering, range(len(reduced_costs)), range(len(multipliers)), current)
        if bound > best_bound:
            best_bound = bound
            copy_row(best.multipliers, multipliers)
            copy_row(best.reduced_costs, reduced_costs)
        else:
            step_size *= TUNING.step_decay
        if best_bound > cutoff - 1 or step_size < TUNING.min_step_size:
            return best_bound, 0.0
        for vertex in range(len(reduced_costs)):
            if reduced_costs[vertex] < 0:
                for edge in get_edges(covering, vertex):
                    direction[as_unsigned(edge)] -= 1
        squared_norm = 0.0
        for edge in range(len(multipliers)):
            direction[edge] *= (direction[edge] > 0) | (multipliers[edge] > 0)
            squared_norm += direction[edge] ** 2
        step_length = step_size * (cutoff - bound) / max(squared_norm, 1.0)
        for edge in range(len(multipliers)):
            multipliers[edge] = max(0.0, multipliers[edge] + step_length * direction[edge])
            direction[edge] = TUNING.momentum * direction[edge] + 1  # the next iteration subtracts the edge's hits
    return best_bound, step_size
