"""Shrinking and verification of a subproblem's models, independently of the encoding and the solver."""

import itertools

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.labels import format_set
from fibad_solver.core.sparse_rows import build_rows
from fibad_solver.dualization.backends.solver.subproblem import Subproblem, WeightedEdges, hit_edges, weigh_unhit_edges
from fibad_solver.kernels.primitives import Counts, Ids, Words, as_unsigned, copy_row, iter_bits, kernel, pack_bits
from fibad_solver.kernels.sets import compute_offsets
from fibad_solver.runtime.errors import SolverError
from fibad_solver.sat.solvers.enumeration import Model


class ModelChecker:
    """Checks models against a subproblem's unhit edges, and against the critical edges of its required vertices."""

    def __init__(self, subproblem: Subproblem) -> None:
        self._subproblem, weights = subproblem, subproblem.input_problem.weights
        all_edges = pack_bits(np.ones(len(subproblem.edges), bool))
        self._residual = WeightedEdges(
            build_rows(subproblem.problem.edges), weights[subproblem.edge_indices], all_edges, all_edges.copy()
        )
        self._first_hits = np.empty_like(self._residual.rows.words)

    def shrink_model(self, model: Model) -> Model:
        """Return a minimal subset of a model that is still a transversal."""
        is_kept, _ = self._shrink(np.array([0, len(model)]), ~np.array(model, np.int32), self._subproblem.delta, -1)
        return list(itertools.compress(model, is_kept.tolist()))

    def check_models(self, models: list[Model]) -> tuple[SetFamily, SetFamily]:
        """Convert `models` to sets of the input problem. Return all sets, and the solutions among them."""
        subproblem = self._subproblem
        problem, delta = subproblem.input_problem, subproblem.delta
        offsets = compute_offsets(np.fromiter(map(len, models), np.int64, len(models)))
        members = ~np.fromiter(itertools.chain.from_iterable(models), np.int32, offsets[-1])  # ~(-v) is v - 1
        bound = problem.get_critical_weight_bound(problem.delta - delta)
        slope = problem.get_critical_weight_bound(1) - problem.get_critical_weight_bound(0)
        is_kept, missed_weights = self._shrink(offsets, members, bound, slope)
        is_solution = np.diff(compute_offsets(~is_kept)[offsets]) == 0
        is_solution &= subproblem.check_required_vertices(offsets, members, bound + slope * missed_weights)
        sets = subproblem.add_required(offsets, members)
        if (invalid := np.flatnonzero(missed_weights > delta)).size:
            raise SolverError(f"The encoding has a model, {format_set(sets[invalid[0]])}, that is not a transversal.")
        for clause in problem.clauses:  # an earlier `shrink_model` call may have falsified the clause
            signs = np.zeros(problem.vertex_count, np.int64)
            np.add.at(signs, [abs(literal) - 1 for literal in clause], np.sign(clause).astype(np.int64))
            is_solution &= sets.sum_per_set(signs) > -sum(literal < 0 for literal in clause)
        return sets, sets if is_solution.all() else sets.take(is_solution)

    def _shrink(self, offsets: Counts, members: Ids, bound: int, slope: int) -> tuple[np.ndarray, Counts]:
        """Return whether each member stays after shrinking its set, and the weight that each set misses before."""
        is_kept, missed_weights = np.empty(len(members), bool), np.empty(len(offsets) - 1, np.int64)
        _shrink_sets(self._residual, self._first_hits, offsets, members, bound, slope, is_kept, missed_weights)
        return is_kept, missed_weights


@kernel
def _shrink_sets(
    edges: WeightedEdges,
    first_hits: Words,
    offsets: Counts,
    members: Ids,
    bound: int,
    slope: int,
    is_kept: np.ndarray,
    missed_weights: Counts,
) -> None:
    """Write the weight that each set misses, and then remove its redundant members, last first.

    A member is redundant if its critical edges weigh at most `bound + slope * missed_weight`. The forward pass records
    in `first_hits` the edges of each member that no earlier one hits. Those that no later one hits either are critical.
    """
    for index in range(len(missed_weights)):
        copy_row(edges.unhit, edges.all_edges)
        for vertex in members[offsets[index] : offsets[index + 1]]:
            for entry in range(edges.rows.starts[vertex], edges.rows.starts[vertex + 1]):
                word_index = as_unsigned(edges.rows.word_indices[as_unsigned(entry)])
                first_hits[as_unsigned(entry)] = word = edges.rows.words[as_unsigned(entry)] & edges.unhit[word_index]
                edges.unhit[word_index] ^= word
        missed_weight = 0
        for edge in iter_bits(edges.unhit):
            missed_weight += edges.weights[edge]
        missed_weights[index] = missed_weight
        copy_row(edges.unhit, edges.all_edges)
        for position in range(offsets[index + 1] - 1, offsets[index] - 1, -1):
            cutoff = bound + slope * missed_weight
            weight = weigh_unhit_edges(edges, members[position], first_hits, cutoff)
            is_kept[position] = weight > cutoff
            if is_kept[position]:
                hit_edges(edges, members[position])
            else:
                missed_weight += weight
