"""The rules for when a subproblem is split, and how.

A solver slows down as its formula and its blocking clauses grow, because each assignment visits more clauses. Both are
therefore measured in literals per vertex. The policy uses only sizes, never the encoding's class or the clock, so its
decisions are the same on every machine, given the same memory limit.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fibad_solver.dualization.backends.solver.subproblem import NO_VERTICES, Subproblem
from fibad_solver.dualization.factoring import MAX_WORDS_TO_FACTOR, split_factors
from fibad_solver.dualization.incidence import build_incidence
from fibad_solver.kernels.primitives import Ids, count_words
from fibad_solver.runtime.budget import Budget


@dataclass(frozen=True)
class SplitTuning:
    """Tuning values of `SplitPolicy`. The defaults suit an incremental SAT solver."""

    formula_literals_per_vertex: float = 400
    """A subproblem with a larger formula is split. Halving or doubling this value slows the search only slightly."""
    blocking_literals_per_vertex: float = 550
    """A subproblem *overflows*, and is split, when its blocking literals reach its capacity. The capacity is this value
    times the number of candidates, plus `blocking_literals_per_edge_literal` times `Subproblem.size`."""
    blocking_literals_per_edge_literal: int = 8
    """A large formula may collect more blocking clauses, because each of its branches would load much of it again."""
    max_blocking_literals: int = 2_000_000
    """Upper bound on the capacity, so that a solver's memory does not grow with the number of solutions."""
    clause_overhead: int = 4
    """The cost of a blocking clause's two watches, in literals."""
    max_subset_tests: int = 200_000
    """Bound for the removal of superset edges from one subproblem. More tests cost more than loading those edges."""
    adaptation_factor: float = 1.1
    """Factor by which each solver run adjusts `SplitPolicy.max_edges`."""
    min_density: float = 1 / 12
    """Branching is effective if the average vertex is in this fraction of the edges. Otherwise a branch is nearly as
    large as its parent, and many of its models are not solutions."""
    min_branching_degree: float = 1 / 4
    """Branching is also effective if the first branching vertex is in this fraction of the edges."""
    max_branches: int = 256
    """Bound for one split, because each subproblem on the stack stores its candidates."""
    max_group_size: int = 128
    """Maximum number of *common* vertices, which are in every edge, in one subproblem. Each completes a solution by
    itself, but the solver assigns all of them for each model, which takes quadratic time."""
    min_edges_to_factor: int = 1000
    """With fewer edges, `split_factors` is skipped, because it takes longer than solving the subproblem unsplit."""


@dataclass
class SplitPolicy:
    """The splitting decisions of one search, which adapt to the subproblems solved so far."""

    tuning: SplitTuning
    is_enabled: bool
    max_models: int | None
    """The setting `split=N`, which replaces the bound on blocking literals."""
    max_part_size: int | None
    """The setting `part_size`, a bound on `Subproblem.size` that replaces the bound on formula literals."""
    max_literals_in_memory: float
    """The number of blocking literals that fit the memory limit."""
    expansion_ratio: float = 1
    """The number of literals in the last formula, divided by the size of its subproblem."""
    max_edges: float = math.inf
    """Subproblems with more edges have recently overflowed. Splitting them first avoids blocking their models twice."""

    def is_too_large(self, subproblem: Subproblem) -> bool:
        """Return whether to split a subproblem without solving it."""
        if not (self.is_enabled and subproblem.size):
            return False
        if len(_get_common_vertices(subproblem)) > self.tuning.max_group_size:
            return True
        if self.max_part_size is not None:
            return subproblem.size > self.max_part_size
        max_literals = self.tuning.formula_literals_per_vertex * len(subproblem.candidates)
        return (
            self.expansion_ratio * subproblem.size > max_literals or len(subproblem.edges) > self.max_edges
        ) and self._is_branching_effective(subproblem)

    def compute_model_quota(self, subproblem: Subproblem, model_count: int, literal_count: int) -> float:
        """Return how many more models to enumerate before the next call, or 0 if the subproblem has overflowed.

        `model_count` and `literal_count` are the number of blocking clauses so far, and their total size.
        """
        if not (self.is_enabled and subproblem.size):
            return math.inf
        if self.max_models is not None:
            return self.max_models - model_count
        used = literal_count + self.tuning.clause_overhead * model_count
        # The first estimate of the mean clause size is that each model contains every vertex.
        mean_size = (used + len(subproblem.candidates)) / (model_count + 1)
        return max(0, math.ceil((self._compute_capacity(subproblem) - used) / mean_size))

    def record_run(self, subproblem: Subproblem, model_count: int, literal_count: int, has_overflowed: bool) -> None:
        """Lower `max_edges` after an overflow, and raise it after a run that used under half of its capacity."""
        if has_overflowed and self.max_models is None:
            self.max_edges = min(self.max_edges, len(subproblem.edges)) / self.tuning.adaptation_factor
        elif 2 * (literal_count + self.tuning.clause_overhead * model_count) < self._compute_capacity(subproblem):
            self.max_edges *= self.tuning.adaptation_factor

    def split(self, subproblem: Subproblem, budget: Budget) -> list[Subproblem]:
        """Return subproblems that partition the solutions of `subproblem`."""
        if len(unit_vertices := _get_unit_vertices(subproblem)):
            return [subproblem.restrict(unit_vertices, NO_VERTICES)]
        return self._split_common(subproblem) or self._split_factors(subproblem, budget) or self._branch(subproblem)

    def _split_common(self, subproblem: Subproblem) -> list[Subproblem]:
        """Separate the vertices that are in every edge, and then group them. Each completes a solution by itself."""
        common = _get_common_vertices(subproblem)
        if len(common) < len(subproblem.candidates):
            groups = [np.setdiff1d(subproblem.candidates, common, assume_unique=True), common]
        else:
            groups = np.array_split(common, math.ceil(len(common) / self.tuning.max_group_size))
        is_effective = len(common) > 1 and len(groups) > 1
        return [replace(subproblem, candidates=group).filter_emitted() for group in groups if is_effective]

    def _split_factors(self, subproblem: Subproblem, budget: Budget) -> list[Subproblem]:
        """If the edges are a product of families on disjoint vertices, return one subproblem per family."""
        problem = subproblem.input_problem
        is_too_large = problem.vertex_count * count_words(len(problem.edges)) > MAX_WORDS_TO_FACTOR
        if problem.delta or is_too_large or len(subproblem.edges) < self.tuning.min_edges_to_factor:
            return []
        parts = split_factors(subproblem.to_part(), build_incidence(problem, budget))
        return [
            subproblem.restrict(NO_VERTICES, np.array(part.forbidden, np.int32)) for part in parts if len(parts) > 1
        ]

    def _branch(self, subproblem: Subproblem) -> list[Subproblem]:
        """Branch i requires branching vertex i and forbids the earlier ones. One more branch forbids all of these."""
        # Only the first quarter gets branches. Later ones would be tiny, and may fit one solver together.
        vertices = _get_branching_vertices(subproblem)
        vertices = vertices[: min(math.ceil(len(vertices) / 4), self.tuning.max_branches)]
        return [
            subproblem.restrict(NO_VERTICES, vertices),
            *(subproblem.restrict(vertices[index : index + 1], vertices[:index]) for index in range(len(vertices))),
        ]

    def _is_branching_effective(self, subproblem: Subproblem) -> bool:
        edge_count, degrees = len(subproblem.edges), subproblem.edges.item_counts
        return (
            len(_get_unit_vertices(subproblem)) > 0
            or subproblem.size >= self.tuning.min_density * edge_count * len(subproblem.candidates)
            or degrees[_get_branching_vertices(subproblem)[0]] >= self.tuning.min_branching_degree * edge_count
        )

    def _compute_capacity(self, subproblem: Subproblem) -> int:
        """Return the number of blocking literals at which the subproblem overflows."""
        capacity = (
            self.tuning.blocking_literals_per_vertex * len(subproblem.candidates)
            + self.tuning.blocking_literals_per_edge_literal * subproblem.size
        )
        return int(min(capacity, self.tuning.max_blocking_literals, self.max_literals_in_memory))


def _get_branching_vertices(subproblem: Subproblem) -> Ids:
    """Return the vertices of the smallest edges whose total weight exceeds delta. Every solution contains one."""
    cumulative_weights = subproblem.input_problem.weights[subproblem.edge_indices].cumsum()
    smallest_edges = subproblem.edges.take(slice(1 + np.searchsorted(cumulative_weights, subproblem.delta, "right")))
    return subproblem.candidates[smallest_edges.item_counts[subproblem.candidates] > 0]


def _get_unit_vertices(subproblem: Subproblem) -> Ids:
    """Return the vertices of the single-vertex edges, or no vertices if `subproblem.delta` > 0."""
    return np.unique(subproblem.edges.items[: 0 if subproblem.delta else np.searchsorted(subproblem.edges.sizes, 2)])


def _get_common_vertices(subproblem: Subproblem) -> Ids:
    """Return the vertices that are in every edge, if no edge may be missed."""
    is_common = subproblem.edges.item_counts[subproblem.candidates] == len(subproblem.edges)
    return NO_VERTICES if subproblem.input_problem.delta else subproblem.candidates[is_common]
