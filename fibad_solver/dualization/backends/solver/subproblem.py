"""The residual problem of a set of required vertices and of the candidates that may be added to it.

An edge is *critical* for a vertex of a set if no other vertex of the set hits it. Every vertex of a solution has one.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Part, Problem
from fibad_solver.core.sparse_rows import SparseRows, build_rows
from fibad_solver.dualization.incidence import score_vertices
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Mask,
    Words,
    as_unsigned,
    copy_row,
    count_common_bits,
    count_words,
    inline_kernel,
    iter_word_bits,
    kernel,
    unpack_bits,
)
from fibad_solver.kernels.sets import build_bit_rows, invert_indices, renumber_items
from fibad_solver.runtime.budget import Budget

NO_VERTICES = np.empty(0, np.int32)

_MAX_SPARSE_DENSITY = 1 / 20
"""If edges contain a smaller fraction of the vertices, a required vertex has few critical edges, and most models would
hit them all. Their vertices then become the first candidates, which a solver leaves unselected for longest."""
_MAX_WORDS_PER_ITEM = 8
"""`_remove_supersets` is skipped if the bit rows would need more words than this per item of the edges. Such sparse
edges rarely contain one another."""


class WeightedEdges(NamedTuple):
    rows: SparseRows  # the edges of each vertex
    weights: Counts  # (edges,)
    all_edges: Words  # (edge words,)
    unhit: Words  # (edge words,) a buffer for the edges that the vertices visited so far do not hit


@dataclass(frozen=True)
class Subproblem:
    """The solutions of `input_problem` that consist of all `required` vertices and some `candidates`.

    Each is `required` plus a solution of `edges`. The converse can fail, because a candidate can make a required vertex
    redundant. After `restrict`, the edges are still those of the parent, until `propagate` reduces them.
    """

    input_problem: Problem
    rows: SparseRows
    """The edges of each vertex of `input_problem`."""
    required: Ids
    candidates: Ids
    """In the solver's decision order. After `propagate`, they are the union of `edges`."""
    edges: SetFamily
    """After `propagate`: the edges that no required vertex hits, restricted to the candidates, by increasing size."""
    edge_indices: Counts
    """The index of each of `edges` in `input_problem`."""
    delta: int
    """The weight of `edges` that may still be missed."""
    emitted: SetFamily
    """The sets of this subproblem that an earlier solver has returned."""

    @property
    def size(self) -> int:
        """The sum of the edge sizes."""
        return len(self.edges.items)

    @property
    def vertices(self) -> Ids:
        """The candidates, followed by the required vertices."""
        return np.append(self.candidates, self.required)

    @cached_property
    def problem(self) -> Problem:
        """The problem that an encoding receives. Its vertex i is `candidates[i]`."""
        original = self.input_problem
        return Problem(
            self.renumber_sets(self.edges),
            delta=self.delta,
            variant=original.variant if self.delta else "minimal",
            edge_weights=original.weights[self.edge_indices] if self.delta else None,
            max_size=None if original.max_size is None else original.max_size - len(self.required),
            costs=None if original.costs is None else original.costs[self.candidates],
            clauses=original.clauses and self._restrict_clauses(),
        )

    def to_part(self) -> Part:
        forbidden = np.delete(np.arange(self.input_problem.vertex_count), self.vertices)
        return Part(tuple(self.required.tolist()), tuple(forbidden.tolist()), listed=self.emitted)

    def restrict(self, required: Ids, forbidden: Ids) -> "Subproblem":
        """Return the subproblem with these additional required and forbidden vertices."""
        is_free = np.ones(self.input_problem.vertex_count, bool)
        is_free[required] = is_free[forbidden] = False
        candidates = self.candidates[is_free[self.candidates]]
        return replace(self, required=np.append(self.required, required), candidates=candidates).filter_emitted()

    def filter_emitted(self) -> "Subproblem":
        """Drop the emitted sets that lack a required vertex, or that have a vertex outside `vertices`."""
        if not len(self.emitted):
            return self
        scores = np.full(self.input_problem.vertex_count, -1, np.int8)
        scores[self.candidates], scores[self.required] = 0, 1
        return replace(self, emitted=self.emitted.take(self.emitted.sum_per_set(scores) == len(self.required)))

    def propagate(self, max_subset_tests: int) -> "Subproblem | None":
        """Reduce the edges and the candidates. Return None if that shows that there is no solution."""
        problem = self.input_problem
        remaining_size = math.inf if problem.max_size is None else problem.max_size - len(self.required)
        critical_word_counts = np.diff(self._critical_edges.rows.starts)
        if remaining_size < 0 or not critical_word_counts[len(self.candidates) :].all():
            return None
        unhit = np.flatnonzero(~unpack_bits(self._compute_edge_masks()[0], len(problem.edges))[self.edge_indices])
        weights, kept_ids = problem.weights[self.edge_indices[unhit]], np.full(problem.vertex_count, -1, np.int32)
        if remaining_size and (problem.variant == "free" or weights.sum() > self.delta):
            kept_ids[self.candidates] = self.candidates
        # A candidate is removed if it makes a required vertex redundant by itself.
        tested = np.flatnonzero(critical_word_counts[: len(self.candidates)]).astype(np.int32)
        is_valid = self.check_required_vertices(np.arange(len(tested) + 1), tested, np.zeros(len(tested), np.int64))
        kept_ids[self.candidates[tested[~is_valid]]] = -1
        edges = self.edges.take(unhit) if len(unhit) < len(self.edges) else self.edges
        edges = SetFamily(*renumber_items(edges.offsets, edges.items, kept_ids), edges.labels)
        sizes = edges.sizes.astype(np.min_scalar_type(problem.vertex_count))  # NumPy sorts 16 bits in linear time
        if (delta := self.delta - int(weights[sizes == 0].sum())) < 0:
            return None
        by_size = np.argsort(sizes, kind="stable")[len(sizes) - np.count_nonzero(sizes) :]
        if not problem.delta and len(edges.items) < len(problem.edges.items):  # the unsplit input is not reduced
            by_size = self._remove_supersets(edges, by_size, max_subset_tests)
        edges, candidates = edges.take(by_size), self.candidates
        if problem.edges.mean_size < _MAX_SPARSE_DENSITY * problem.vertex_count:
            candidates = np.append(candidates[tested], np.delete(candidates, tested))
        return replace(
            self,
            candidates=candidates[edges.item_counts[candidates] > 0],
            edges=edges,
            edge_indices=self.edge_indices[unhit[by_size]],
            delta=delta,
        ).filter_emitted()

    def check_required_vertices(self, offsets: Counts, members: Ids, cutoffs: Counts) -> Mask:
        """Flag each set i of candidate indices with which every required vertex has critical weight > `cutoffs[i]`."""
        is_valid = np.ones(len(cutoffs), bool)
        _check_required_vertices(self._critical_edges, len(self.required), offsets, members, cutoffs, is_valid)
        return is_valid

    def add_required(self, offsets: Counts, members: Ids) -> SetFamily:
        """Convert sets of candidate indices to sets of `input_problem` that contain the required vertices."""
        count = len(self.required)
        required_members = np.tile(len(self.candidates) + np.arange(count), len(offsets) - 1)
        items = np.insert(members, np.repeat(offsets[1:], count), required_members)
        return SetFamily(
            *renumber_items(offsets + count * np.arange(len(offsets)), items, self.vertices), self.edges.labels
        )

    def renumber_sets(self, sets: SetFamily) -> SetFamily:
        """Convert sets of `input_problem` to sets of `problem`, dropping the vertices that are not candidates."""
        return SetFamily(*renumber_items(sets.offsets, sets.items, self._local_ids), tuple(range(len(self.candidates))))

    def _compute_edge_masks(self) -> Words:
        """Return two bit rows over the input's edges: those that `required` hits, and its critical edges."""
        masks = np.zeros((2, self.rows.width), np.uint64)
        _fill_edge_masks(self.rows, self.required, *masks)
        return masks

    @cached_property
    def _critical_edges(self) -> WeightedEdges:
        """The critical edges of `required`, with a row for each of `vertices`."""
        vertices, mask = self.vertices, self._compute_edge_masks()[1]
        capacity = np.sum(self.rows.starts[vertices + 1] - self.rows.starts[vertices])
        starts = np.zeros(len(vertices) + 1, np.int64)
        rows = SparseRows(starts, np.empty(capacity, np.int32), np.empty(capacity, np.uint64), len(mask))
        _apply_mask(self.rows, vertices, mask, rows)
        return WeightedEdges(rows, self.input_problem.weights, mask, mask.copy())

    @cached_property
    def _local_ids(self) -> Ids:
        """The index of each vertex in `candidates`, or -1."""
        return invert_indices(self.candidates, self.input_problem.vertex_count)

    def _remove_supersets(self, edges: SetFamily, by_size: Counts, max_subset_tests: int) -> Counts:
        """Return the indices of `by_size`, without those of the edges that contain one of the smallest edges."""
        if len(edges) * count_words(len(self.candidates)) > _MAX_WORDS_PER_ITEM * len(edges.items):
            return by_size
        edge_rows = build_bit_rows(edges.offsets, edges.items, self._local_ids, len(self.candidates))
        # The 8 smallest edges are always tried, because they account for most supersets.
        first_words = np.empty(1 + min(len(edges), max(8, max_subset_tests // (1 + len(edges)))), np.uint64)
        return by_size[: _filter_supersets(edge_rows, edges.sizes, by_size, first_words)]

    def _restrict_clauses(self) -> tuple[tuple[int, ...], ...]:
        """Renumber the input's clauses, given that required vertices are true and other non-candidates are false."""
        new_literals = {
            sign * old: sign * new for new, old in enumerate((self.candidates + 1).tolist(), 1) for sign in (1, -1)
        }
        true_variables = set((self.required + 1).tolist())
        return tuple(
            tuple(new_literals[literal] for literal in clause if literal in new_literals)
            for clause in self.input_problem.clauses
            if all(literal in new_literals or (abs(literal) in true_variables) != (literal > 0) for literal in clause)
        )


def build_subproblem(problem: Problem, part: Part, seed: int | None, budget: Budget) -> Subproblem:
    """Convert `part`. A `seed` reorders the vertices whose scores are within a factor of 2."""
    if (key := f"root subproblem, seed {seed}") not in problem.cache:
        entry_count = min(len(problem.edges.items), problem.vertex_count * count_words(len(problem.edges)))
        budget.check_memory(problem.edges.nbytes + 12 * entry_count, f"{len(problem.edges):,} edges as bit rows")
        noise = 1 if seed is None else np.random.default_rng(seed).uniform(1, 2, problem.vertex_count)
        candidates = np.argsort(-score_vertices(problem.edges) * noise, kind="stable").astype(np.int32)
        # Sorting by size, and then by which of the 64 highest-scoring vertices they have, puts similar edges in a word.
        ranks = np.argsort(candidates).astype(np.int32)
        signatures = build_bit_rows(problem.edges.offsets, problem.edges.items, np.where(ranks < 64, ranks, -1), 64)
        order = np.lexsort((signatures[:, 0], problem.edges.sizes))
        edges = problem.edges.take(order)
        problem.cache[key] = Subproblem(
            replace(problem, edges=edges, edge_weights=problem.weights[order]),
            build_rows(edges),
            required=NO_VERTICES,
            candidates=candidates,
            edges=edges,
            edge_indices=np.arange(len(edges)),
            delta=problem.delta,
            emitted=SetFamily.of_ids([], edges.labels),
        )
    subproblem = problem.cache[key].restrict(np.array(part.required, np.int32), np.array(part.forbidden, np.int32))
    return replace(subproblem, emitted=part.listed or subproblem.emitted)


@kernel
def _apply_mask(rows: SparseRows, vertices: Ids, mask: Words, masked: SparseRows) -> None:
    """Write the rows of `vertices`, intersected with `mask` and without zero words, to `masked`."""
    end = 0
    for row, vertex in enumerate(vertices):
        for entry in range(rows.starts[vertex], rows.starts[vertex + 1]):
            masked.word_indices[as_unsigned(end)] = word_index = rows.word_indices[as_unsigned(entry)]
            masked.words[as_unsigned(end)] = word = rows.words[as_unsigned(entry)] & mask[as_unsigned(word_index)]
            end += word != ZERO
        masked.starts[row + 1] = end


@kernel
def _fill_edge_masks(rows: SparseRows, vertices: Ids, is_hit: Words, is_critical: Words) -> None:
    for vertex in vertices:
        for entry in range(rows.starts[vertex], rows.starts[vertex + 1]):
            index, word = as_unsigned(rows.word_indices[as_unsigned(entry)]), rows.words[as_unsigned(entry)]
            is_critical[index] = (is_critical[index] & ~word) | (word & ~is_hit[index])
            is_hit[index] |= word


@kernel
def _check_required_vertices(
    edges: WeightedEdges, required_count: int, offsets: Counts, members: Ids, cutoffs: Counts, is_valid: np.ndarray
) -> None:
    """Clear `is_valid` for each set with which a required vertex's critical edges weigh at most the set's cutoff.

    The required vertices have the last rows.
    """
    row_count = len(edges.rows.starts) - 1
    for index, cutoff in enumerate(cutoffs):
        copy_row(edges.unhit, edges.all_edges)
        for vertex in members[offsets[index] : offsets[index + 1]]:
            hit_edges(edges, vertex)
        for row in range(row_count - required_count, row_count):
            is_valid[index] &= weigh_unhit_edges(edges, row, edges.rows.words, cutoff) > cutoff


@inline_kernel
def hit_edges(edges: WeightedEdges, vertex: int) -> None:
    for entry in range(edges.rows.starts[vertex], edges.rows.starts[vertex + 1]):
        edges.unhit[as_unsigned(edges.rows.word_indices[as_unsigned(entry)])] &= ~edges.rows.words[as_unsigned(entry)]


@inline_kernel
def weigh_unhit_edges(edges: WeightedEdges, vertex: int, words: Words, cutoff: int) -> int:
    """Return the weight of the unhit edges in the vertex's entries of `words`, or a partial sum above `cutoff`."""
    weight = 0
    for entry in range(edges.rows.starts[vertex], edges.rows.starts[vertex + 1]):
        word_index = edges.rows.word_indices[as_unsigned(entry)]
        for edge in iter_word_bits(words[as_unsigned(entry)] & edges.unhit[as_unsigned(word_index)], word_index):
            weight += edges.weights[as_unsigned(edge)]
            if weight > cutoff:
                return weight
    return weight


@kernel
def _filter_supersets(edge_rows: Words, sizes: Counts, by_size: Counts, first_words: Words) -> int:
    """Filter `by_size` in place: drop each edge that contains one of the first edges kept. Count the rest.

    `first_words` receives the first word of as many kept edges as are tested, and is a prefilter for the test.
    Its last element is overwritten by all later edges, and is never read.
    """
    kept_count = 0
    for edge in by_size:
        row, absent = edge_rows[edge], ~edge_rows[edge, 0]
        for index in range(min(kept_count, len(first_words) - 1)):
            if (
                not first_words[index] & absent
                and count_common_bits(edge_rows[by_size[index]], row) == sizes[by_size[index]]
            ):
                break
        else:
            by_size[kept_count], first_words[min(kept_count, len(first_words) - 1)] = edge, row[0]
            kept_count += 1
    return kept_count
