"""The weighted covering problem in the form that the kernels read, and bounds on its minimum cost."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Problem
from fibad_solver.kernels import sets
from fibad_solver.kernels.primitives import Counts, Ids, Mask, as_unsigned, kernel, make_set_reader
from fibad_solver.runtime.budget import Budget

_BYTES_PER_INCIDENCE = 32
"""Per (edge, vertex) pair: the input, a reduced problem, a residual problem and temporary arrays."""


class Covering(NamedTuple):
    """Select vertices of minimum total cost, such that the edges without a selected vertex weigh at most `delta`."""

    edge_starts: Counts
    vertices: Ids  # ascending within each edge
    vertex_starts: Counts
    edges: Ids  # ascending within each vertex
    costs: Counts  # (vertices,)
    weights: Counts  # (edges,)
    delta: int

    @staticmethod
    def from_edges(edges: sets.FlatArrays, costs: Counts, weights: Counts, delta: int) -> "Covering":
        return Covering(
            *edges, *sets.invert_sets(*edges, sets.count_items(edges[1], len(costs))), costs, weights, delta
        )

    @staticmethod
    def from_problem(problem: Problem, budget: Budget) -> "Covering":
        """Convert the edges and costs of `problem`. Its required and forbidden vertices are left to the caller."""
        assert problem.costs is not None
        budget.check_memory(_BYTES_PER_INCIDENCE * len(problem.edges.items), "the adjacency lists of the hypergraph")
        edges = problem.edges.offsets.copy(), problem.edges.items.copy()  # kernels are compiled for writable arrays
        return Covering.from_edges(edges, problem.costs.copy(), problem.weights.copy(), problem.delta)

    def to_problem(self) -> Problem:
        edges = SetFamily(self.edge_starts, self.vertices, tuple(range(len(self.costs))))
        return Problem(edges, self.delta, edge_weights=self.weights, costs=self.costs)

    def restrict(self, vertices: Counts, edges: Counts, delta: int) -> "Covering":
        """Return the subproblem on `edges` and the ascending `vertices`, both renumbered from 0."""
        new_ids = sets.invert_indices(vertices, len(self.costs))
        new_edges = sets.renumber_items(*sets.gather_sets(self.edge_starts, self.vertices, edges), new_ids)
        return Covering.from_edges(new_edges, self.costs[vertices], self.weights[edges], delta)

    def fix_vertices(self, is_selected: Mask, is_free: Mask) -> "Covering":
        """Return the subproblem on the free vertices and the edges that the selected vertices miss."""
        return self.restrict(np.flatnonzero(is_free), np.flatnonzero(self.count_hits(is_selected) == 0), self.delta)

    def count_hits(self, is_selected: Mask) -> Counts:
        """Count the selected vertices of each edge."""
        return np.diff(sets.compute_offsets(is_selected[self.vertices])[self.edge_starts])

    def compute_missed_weight(self, is_selected: Mask) -> int:
        return int(self.weights[self.count_hits(is_selected) == 0].sum())

    def compute_cost(self, is_selected: Mask) -> int:
        return int(self.costs[is_selected].sum())

    def remove_redundant(self, is_selected: Mask, is_removable: Mask | np.bool_ = np.True_) -> Mask:
        """Return a transversal without its redundant vertices, which are removed by increasing degree per cost."""
        candidates, is_kept = np.flatnonzero(is_selected & is_removable), is_selected.copy()
        scores = (self.vertex_starts[candidates + 1] - self.vertex_starts[candidates]) / (self.costs[candidates] + 0.5)
        _remove_redundant(self, candidates[np.argsort(scores, kind="stable")], self.count_hits(is_selected), is_kept)
        return is_kept

    def build_mask(self, vertices: tuple[int, ...] | list[int] = ()) -> Mask:
        """Return a boolean per vertex, which is true for `vertices`."""
        mask = np.zeros(len(self.costs), bool)
        mask[list(vertices)] = True
        return mask


@dataclass
class CostBounds:
    """The best known transversal of a covering problem, and a lower bound on its minimum cost."""

    incumbent: Mask
    upper_bound: int
    """The cost of `incumbent`."""
    cutoff: int
    """Only solutions that cost less are useful. It is at most `upper_bound`. For a connected component, it is also at
    most the cutoff of the whole problem minus the lower bound on the cost outside the component."""
    lower_bound: int = 0

    @staticmethod
    def from_transversal(
        covering: Covering, is_selected: Mask, is_removable: Mask | np.bool_ = np.True_
    ) -> "CostBounds":
        incumbent = covering.remove_redundant(is_selected, is_removable)
        return CostBounds(incumbent, covering.compute_cost(incumbent), covering.compute_cost(incumbent))

    @property
    def is_gap_closed(self) -> bool:
        return self.lower_bound >= self.cutoff

    def update_incumbent(self, is_selected: Mask, cost: int) -> None:
        if cost <= self.upper_bound:
            self.incumbent, self.upper_bound, self.cutoff = is_selected, cost, min(self.cutoff, cost)

    def update_lower_bound(self, lower_bound: int) -> None:
        self.lower_bound = max(self.lower_bound, min(lower_bound, self.cutoff))


def normalize_costs(problem: Problem) -> Problem:
    """Divide the costs by their greatest common divisor, so that rounding up a lower bound gains the most."""
    assert problem.costs is not None
    divisor = max(1, int(np.gcd.reduce(problem.costs)))
    return replace(problem, costs=problem.costs // divisor, cost_unit=problem.cost_unit * divisor)


get_vertices = make_set_reader("edge_starts", "vertices")
get_edges = make_set_reader("vertex_starts", "edges")


@kernel
def _remove_redundant(covering: Covering, candidates: Counts, hit_counts: Counts, is_selected: Mask) -> None:
    slack = covering.delta
    for edge in range(len(hit_counts)):
        slack -= covering.weights[edge] * (hit_counts[edge] == 0)
    for vertex in candidates:
        critical_weight = 0
        for edge in get_edges(covering, vertex):
            critical_weight += covering.weights[as_unsigned(edge)] * (hit_counts[as_unsigned(edge)] == 1)
        if critical_weight <= slack:
            is_selected[vertex], slack = False, slack - critical_weight
            for edge in get_edges(covering, vertex):
                hit_counts[as_unsigned(edge)] -= 1
