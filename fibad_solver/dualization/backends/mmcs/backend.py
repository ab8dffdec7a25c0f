"""The `mmcs` backend, which runs the dense or the sparse kernel and splits unfinished work into subproblems."""

import copy
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Part, Problem
from fibad_solver.dualization.backends.mmcs.dense_kernel import NodeStack, SearchParameters, search_dense
from fibad_solver.dualization.backends.mmcs.output_buffer import FINISHED, OUTPUT_FULL, PAUSED, STACK_FULL, OutputBuffer
from fibad_solver.dualization.backends.mmcs.sparse_kernel import (
    ASSUMED,
    EXCLUDED,
    TENTATIVELY_EXCLUDED,
    Trail,
    count_disjoint_edges,
    search_sparse,
)
from fibad_solver.dualization.factoring import split_factors
from fibad_solver.dualization.incidence import build_adjacency, build_incidence
from fibad_solver.dualization.protocol import Backend, find_unsupported_feature
from fibad_solver.kernels.primitives import pack_bits, unpack_bits
from fibad_solver.kernels.sets import build_bit_rows, transpose_bits
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.workers import WorkerKind


@dataclass(frozen=True)
class MmcsTuning:
    """The tuning values of the `mmcs` backend."""

    batch_item_range: tuple[int, int] = (1 << 12, 1 << 20)
    """The output buffer starts small, so that the first results arrive early, and grows to 4 MB, the size from which
    NumPy requests huge pages."""
    min_sparse_depth: int = 100
    """From this transversal size on, the sparse kernel is faster than the dense one."""
    min_sparse_vertices: int = 4096
    """Above this vertex count, the bit rows of short edges need far more memory than adjacency lists."""
    max_dense_cells: int = 1 << 28
    """The dense kernel is faster for short transversals, but its matrices need 100 MB at this many cells."""
    low_yield_count: int = 100
    """A kernel call with fewer results than this triggers a test for whether the edges are a product."""
    split_node_count: int = 3
    """Number of top nodes that become separate subproblems. Deeper nodes are too small to be worth rebuilding."""
    edge_sample_size: int = 64
    """Number of unhit edges that are examined to choose a branching edge, or to extend a packing."""
    safe_edge_trials: int = 10
    """Number of edges of a critical edge list that are tested for being safe (see `dense_kernel`): the first edge of
    each of its first words. The shortest edges come first."""


TUNING = MmcsTuning()


@dataclass(frozen=True, eq=False, repr=False)
class MmcsBatch(SetFamily):
    """The transversals of one kernel call, with its deterministic measure of work."""

    step_count: int = field(default=0, kw_only=True)


class _DenseSearch:
    """The search of one subproblem on bit matrices. It resumes from `part.stack` if there is one."""

    def __init__(
        self, problem: Problem, part: Part, budget: Budget, rows: SetFamily | None = None, min_count: int = 0
    ) -> None:
        self._graph = graph = build_incidence(problem, budget)
        self._budget, self._stack, required = budget, part.stack, graph.vertex_by_id[list(part.required)]
        max_size = len(graph.ids) if problem.max_size is None else problem.max_size
        tidsets = np.empty((len(graph.ids) + 1, 0), np.uint64)
        if rows is not None:
            bit_rows = build_bit_rows(rows.offsets, rows.items, graph.vertex_by_id, len(graph.ids))
            tidsets = np.vstack([transpose_bits(bit_rows, len(graph.ids)), pack_bits(np.ones(len(rows), bool))])
        self._parameters = SearchParameters(
            root_depth=len(required),
            delta=problem.delta,
            is_delta_free=problem.variant == "delta-free",
            max_size=max_size,
            min_count=min_count,
            tidsets=tidsets,
            current_tidset=np.empty_like(tidsets[0]),
            edge_sample_size=TUNING.edge_sample_size,
            safe_edge_trials=TUNING.safe_edge_trials,
        )
        if part.stack is None and (required >= 0).all() and len(required) <= max_size:
            self._stack = NodeStack.create_root(graph, required, graph.get_allowed_vertices(part))

    def advance(self, output: OutputBuffer) -> tuple[int, int]:
        """Run the kernel once. Return its status and its step count."""
        if self._stack is None:
            return FINISHED, 0
        status, step_count = search_dense(self._graph, self._parameters, self._stack, output)
        if status == STACK_FULL:
            self._budget.check_memory(2 * sum(array.nbytes for array in self._stack), "the search stack")
            self._stack = self._stack.grow()
        return status, step_count

    def factor_remaining_work(self) -> list[Part]:
        """Return the remaining work split into factors if one of the top two nodes is a product, and otherwise []."""
        top_parts = [] if self._parameters.delta else itertools.islice(self._iter_remaining_parts(), 2)
        if any(len(split_factors(part, self._graph)) > 1 for part in top_parts):
            return [
                subproblem for part in self._iter_remaining_parts() for subproblem in split_factors(part, self._graph)
            ]
        return []

    def split_remaining_work(self) -> list[Part]:
        """Return a subproblem for each of the top nodes, and one with the stack of the deeper nodes."""
        parts = list(itertools.islice(self._iter_remaining_parts(), TUNING.split_node_count))
        if (depth := len(parts[-1].required) + 1) <= self._stack.depth:
            parts.append(Part(tuple(self._graph.ids[self._stack.chosen[:depth]].tolist()), stack=self._stack))
        return parts

    def _iter_remaining_parts(self) -> Iterator[Part]:
        """Yield the unexplored branches of each node on the current path, from the root down."""
        stack, ids = self._stack, self._graph.ids
        chosen = ids[stack.chosen[: stack.depth]].tolist()
        for depth in range(self._parameters.root_depth, len(chosen) + 1):
            if depth == len(chosen) or self._parameters.delta or stack.branches[depth].any():
                forbidden = set(ids[~unpack_bits(stack.candidates[depth], len(ids))].tolist())
                yield Part(tuple(chosen[:depth]), tuple(forbidden.difference(chosen[:depth])))


class _SparseSearch:
    """The search of one subproblem on adjacency lists. It resumes from `part.stack` if there is one."""

    def __init__(self, problem: Problem, part: Part, budget: Budget) -> None:
        self._graph = build_adjacency(problem, budget)
        self._max_size = problem.vertex_count if problem.max_size is None else problem.max_size
        self._trail = part.stack or Trail.create_root(self._graph, part.required, part.forbidden)

    def advance(self, output: OutputBuffer) -> tuple[int, int]:
        """Run the kernel once. Return its status and its step count."""
        return search_sparse(self._graph, self._max_size, self._trail, output) if self._trail else (FINISHED, 0)

    def split_remaining_work(self) -> list[Part]:
        """Return the unexplored branch of the first open decision, and a subproblem with the rest of the trail."""
        trail = self._trail
        assert trail is not None
        remainder, assigned = Part(stack=trail), trail.order[: trail.counts[0].assigned]
        if not (decisions := np.flatnonzero(trail.states[assigned] == TENTATIVELY_EXCLUDED)).size:
            return [remainder]
        vertex, prefix = int(assigned[decisions[0]]), assigned[: decisions[0]]
        trail.states[vertex] = EXCLUDED
        trail.counts[0].open_decisions -= 1
        required, forbidden = (prefix[trail.states[prefix] == state].tolist() for state in (ASSUMED, EXCLUDED))
        return [Part((*required, vertex), tuple(forbidden)), remainder]


@dataclass(frozen=True)
class Mmcs(Backend):
    """Murakami and Uno's depth-first search, compiled and bit-parallel."""

    name = "mmcs"
    workers: ClassVar[WorkerKind] = "threads"

    def unsupported(self, problem: Problem) -> str | None:
        return find_unsupported_feature(problem, frozenset({"delta", "delta-free"}))

    def search(self, problem: Problem, part: Part, budget: Budget) -> Generator[MmcsBatch, None, list[Part]]:
        """Yield transversals. Return the remaining subproblems at the end of a time slice, or after factoring."""
        if budget.may_be_retried:  # the kernels mutate the stack
            part = part._replace(stack=copy.deepcopy(part.stack))
        search, (capacity, max_capacity) = self._create_search(problem, part, budget), TUNING.batch_item_range
        output, low_yield_calls = OutputBuffer.allocate(capacity), 0
        while True:
            status, step_count = search.advance(output)
            budget.statistics["steps"] += step_count
            offsets, items, output = output.drain()
            yield (batch := MmcsBatch(offsets, items, problem.edges.labels, step_count=step_count))
            if status == FINISHED:
                return []
            if status == OUTPUT_FULL:
                capacity *= 4 if capacity < max_capacity or len(output.items) == capacity else 1
                output = OutputBuffer.allocate(capacity)
            if status == PAUSED and len(batch) < TUNING.low_yield_count and isinstance(search, _DenseSearch):
                low_yield_calls += 1  # the test runs at powers of two, as an exponential backoff
                if low_yield_calls.bit_count() == 1 and (factors := search.factor_remaining_work()):
                    return factors
            # A node whose output did not fit must finish here, because a new call starts with a small buffer again.
            if budget.is_time_slice_over and (len(batch) or status == PAUSED):
                return search.split_remaining_work()

    def _create_search(self, problem: Problem, part: Part, budget: Budget) -> _DenseSearch | _SparseSearch:
        return (_SparseSearch if prefers_sparse_search(problem) else _DenseSearch)(problem, part, budget)


@dataclass(frozen=True, eq=False)
class FrequentMmcs(Mmcs):
    """Enumerates only the transversals that at least `min_count` of `rows` contain. `rows` has the edges' labels."""

    rows: SetFamily
    min_count: int

    def _create_search(self, problem: Problem, part: Part, budget: Budget) -> _DenseSearch:
        return _DenseSearch(problem, part, budget, self.rows, self.min_count)


def prefers_sparse_search(problem: Problem) -> bool:
    """Return whether many edges are disjoint, so that transversals are long, or short edges span many vertices."""
    edges, vertex_count = problem.edges, problem.vertex_count
    if problem.delta or vertex_count < 2 * TUNING.min_sparse_depth:
        return False
    if "prefers_sparse" not in problem.cache:
        may_be_long = problem.max_size is None or problem.max_size > TUNING.min_sparse_depth
        is_matrix_large = vertex_count * len(edges) > TUNING.max_dense_cells
        is_sparse = vertex_count > TUNING.min_sparse_vertices and 64 * edges.mean_size < vertex_count
        # Singleton edges are not counted, since the dense kernel has only one branch for each of them.
        disjoint_count = count_disjoint_edges(edges.offsets, edges.items, np.zeros(vertex_count, bool))
        problem.cache["prefers_sparse"] = disjoint_count >= TUNING.min_sparse_depth or (
            is_sparse and (may_be_long or is_matrix_large)
        )
    return problem.cache["prefers_sparse"]
