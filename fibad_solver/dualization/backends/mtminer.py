"""The `mtminer` backend: δ-MTminer, a levelwise search over free sets.

A set is *free* if it misses less edge weight than each of its proper subsets, and *δ-free* if the difference exceeds δ.
Both properties are inherited by subsets. The weight that a set misses is its support in the complements of the edges.
"""

from dataclasses import dataclass

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.levelwise import Level
from fibad_solver.core.problem import Part, Problem
from fibad_solver.core.set_algebra import ItemTidsets
from fibad_solver.dualization.incidence import build_incidence
from fibad_solver.dualization.protocol import Backend, Search, find_unsupported_feature
from fibad_solver.kernels.primitives import pack_bits, unpack_bits
from fibad_solver.kernels.sets import renumber_items
from fibad_solver.runtime.budget import Budget


@dataclass(frozen=True)
class MtMiner(Backend):
    """δ-MTminer, compiled: level by level over the free sets. It stores two levels at a time."""

    name = "mtminer"

    def unsupported(self, problem: Problem) -> str | None:
        return find_unsupported_feature(problem, frozenset({"delta", "delta-free", "free"}))

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        graph, labels, total_weight = build_incidence(problem, budget), problem.edges.labels, int(problem.weights.sum())
        min_missed = 0 if problem.variant == "free" else problem.delta  # a set is extended if it misses more than this
        min_gain = problem.delta + 1 if problem.variant == "delta-free" else 1
        max_size = len(graph.ids) if problem.max_size is None else problem.max_size
        if total_weight <= problem.delta:
            yield part.select(SetFamily.of_ids([[]], labels))

        # The missed weight is summed over bit planes: plane d contains the edges whose weight has bit d set.
        missed_edges_by_vertex = ~graph.edges_by_vertex
        tidsets_by_plane = [
            ItemTidsets(missed_edges_by_vertex, pack_bits(graph.weights >> digit & 1 == 1))
            for digit in range(int(graph.weights.max(initial=1)).bit_length())
        ]
        vertices = np.flatnonzero(unpack_bits(graph.get_allowed_vertices(part), len(graph.ids)))
        batches, level_bytes = iter([Level.from_items(vertices, np.full(len(vertices), total_weight))]), 0
        for _ in range(max_size if total_weight > min_missed else 0):
            extensible, previous_bytes, level_bytes = [], level_bytes, 0
            for candidates in batches:
                family = candidates.to_family(labels)  # its items are the vertex numbers of `graph`
                counts_by_plane = [tidsets.count_supports(family, budget) for tidsets in tidsets_by_plane]
                missed = (1 << np.arange(len(counts_by_plane))) @ np.array(counts_by_plane)
                is_free = candidates.supports - missed >= min_gain
                transversals = family.take(is_free & (missed <= problem.delta))
                yield part.select(
                    SetFamily(*renumber_items(transversals.offsets, transversals.items, graph.ids), labels)
                )
                extensible.append(candidates._replace(supports=missed).take(is_free & (missed > min_missed)))
                level_bytes += extensible[-1].nbytes
                hint = "The backend mmcs can stream (--stream, --count)."
                budget.check_memory(previous_bytes + level_bytes, "a level of free sets", hint)
            if not level_bytes:
                break
            batches = Level.concatenate(extensible).iter_candidates()
        return None
