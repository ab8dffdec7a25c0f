"""Decomposition of a problem into independent components with contracted modules, and its inverse.

A *module* is a group of vertices that can be replaced by one vertex. Two rules are applied repeatedly:

- Vertices that are in the same edges form an *OR module*. A minimal transversal contains at most one, and any of them.
- Vertices whose edges are equal once the vertex itself is removed form an *AND module*. A minimal transversal contains
  all of them or none.

The smallest vertex of a module remains as its representative. Sets of edges are compared by 128-bit fingerprints.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.core.components import find_component_roots
from fibad_solver.core.family import SetFamily, Totals
from fibad_solver.core.problem import Part, Problem
from fibad_solver.diagrams.paths import compute_path_totals
from fibad_solver.diagrams.zdd import BOTTOM, TOP, Zdd
from fibad_solver.dualization.incidence import remove_vertices
from fibad_solver.kernels.primitives import Counts, Ids, Word, Words, as_unsigned, inline_kernel, kernel
from fibad_solver.kernels.sets import compute_offsets, count_items, invert_indices
from fibad_solver.runtime.budget import Budget

_BYTES_PER_NODE = 12
_TO_LOW, _TO_HIGH, _TO_BOTTOM = -1, -2, -3
"""The targets of an arc that leaves a module's ZDD: a child of the replaced node, or BOTTOM."""


@dataclass(frozen=True)
class ReductionTuning:
    """The tuning values of `split_components`."""

    max_density: float = 2 / 3
    """If edges contain a larger fraction of the vertices, MMCS is faster than the search for modules."""
    max_forced_vertices: int = 64
    """The vertex of a singleton edge is *forced*. If there are at most this many, they are not contracted, and each one
    that is in no other edge joins the component of the vertex of highest degree."""
    min_contracted_fraction: float = 0.08
    """Expansion costs as much as a fast search, so contraction must remove this fraction of vertices or of edges."""
    max_contraction_passes: int = 8
    """The contraction may work for this many passes over the input, plus the overhead of `min_rounds` rounds."""
    min_rounds: int = 16
    round_overhead: int = 30_000
    """The fixed cost of a round of contraction, as a number of items read."""
    max_pooled_size: int = 16
    """Components with at most this many vertices form one problem, because their setup would dominate."""
    max_open_components: int = 128
    """Enumeration keeps a search of about 150 KB open per component, so more components than this are pooled. Those
    with a required vertex stay separate, since they may have no transversal."""
    nodes_per_chunk: int = 1 << 20
    """Transversals are expanded in ZDDs of about this size, which is 12 MB."""


TUNING = ReductionTuning()


class Merge(NamedTuple):
    """One contraction, after which `kept` also represents `removed`, in an AND module or else in an OR module."""

    kept: int
    removed: int
    is_and: bool


class Expansion(NamedTuple):
    """The inverse of a sequence of merges, as a ZDD per module with one node per vertex.

    A module's ZDD replaces every node that tests its representative. The nodes of one module are contiguous, and
    parents precede their children.
    """

    positions: Counts  # (vertices,) the node of each vertex
    sizes: Counts  # (vertices,) the size of the module that each vertex represents, or 0
    vertices: Ids  # (nodes,)
    low: Counts  # (nodes,) the distance to the child, or one of the `_TO_` constants
    high: Counts

    @staticmethod
    def from_merges(merges: Sequence[Merge], vertex_count: int) -> "Expansion":
        low, high, successors = [_TO_LOW] * vertex_count, [_TO_HIGH] * vertex_count, [-1] * vertex_count
        for kept, removed, is_and in reversed(merges):
            low[removed], high[removed] = _TO_BOTTOM if is_and else low[kept], high[kept]
            successors[removed] = successors[kept]
            (high if is_and else low)[kept] = successors[kept] = removed
        vertices: list[int] = []
        sizes = np.zeros(vertex_count, np.int64)
        for representative in sorted(set(range(vertex_count)).difference(merge.removed for merge in merges)):
            start, vertex = len(vertices), representative
            while vertex >= 0:
                vertices.append(vertex)
                vertex = successors[vertex]
            sizes[representative] = len(vertices) - start
        positions, children = np.argsort(vertices), np.array([low, high], np.int64)[:, vertices]
        distances = np.where(children >= 0, positions[children.clip(0)] - np.arange(vertex_count), children)
        return Expansion(positions, sizes, np.array(vertices, np.int32), *np.ascontiguousarray(distances))

    def expand(self, zdd: Zdd, budget: Budget) -> Zdd:
        """Convert a ZDD of transversals of the contracted hypergraph to transversals of the original one."""
        node_count = 2 + int(count_items(zdd.items[2:], len(self.sizes)) @ self.sizes)
        budget.check_memory(_BYTES_PER_NODE * node_count, "the decision diagram")
        items, low, high = np.empty((3, node_count), np.int32)
        items[:2], low[:2], high[:2] = -1, (BOTTOM, TOP), (BOTTOM, TOP)
        new_indices = np.arange(zdd.node_count, dtype=np.int32)
        _expand_nodes(zdd.items, zdd.low, zdd.high, self, new_indices, items, low, high)
        return Zdd(items, low, high, int(new_indices[zdd.root]))


class Component(NamedTuple):
    """An independent subproblem, each of whose vertices may represent a module."""

    problem: Problem
    ids: Ids  # the vertex of the original problem for each vertex of `problem`
    expansion: Expansion | None = None  # None if the component has no module
    contraction_ratio: float = 1  # the original problem's edge count before contraction, divided by that after it

    @staticmethod
    def from_problem(problem: Problem) -> "Component":
        return Component(problem, np.arange(problem.vertex_count, dtype=np.int32))

    def restore(self, transversals: Zdd, budget: Budget) -> Zdd:
        """Convert transversals of this component to sets of vertices of the original problem."""
        items, low, high, root = transversals
        renumbered = Zdd.from_inner_nodes(self.ids[items[2:]], low[2:], high[2:], root)
        return self.expansion.expand(renumbered, budget) if self.expansion else renumbered

    def restore_in_chunks(self, batch: SetFamily, budget: Budget) -> Iterator[Zdd]:
        """Apply `restore` to `batch`, and yield ZDDs of bounded size."""
        max_module_size = self.expansion.sizes[self.ids].max() if self.expansion else 1
        chunk_size = max(1, TUNING.nodes_per_chunk // int(max_module_size * batch.mean_size + 1))
        for start in range(0, len(batch), chunk_size):
            chunk = batch if chunk_size >= len(batch) else batch.take(slice(start, start + chunk_size))
            yield self.restore(Zdd.from_disjoint_paths(chunk), budget)

    def compute_totals(self, batch: SetFamily, budget: Budget) -> Totals:
        """Return the totals of `batch` after `restore`."""
        if not self.expansion:
            return Totals.from_family(batch)
        return Totals.sum(compute_path_totals(zdd, budget) for zdd in self.restore_in_chunks(batch, budget))


def split_components(problem: Problem, budget: Budget, is_enumerating: bool = False) -> list[Component] | None:
    """Contract modules and return the components by increasing size, or None if there is no transversal.

    `problem.delta` must be 0. A transversal is the union of one restored transversal per component. `max_size` does not
    distribute over components or AND modules, so with it only OR modules are contracted.
    """
    if problem.edges.mean_size > TUNING.max_density * problem.vertex_count:
        return [Component.from_problem(problem)]
    required, is_bounded = list(problem.part.required), problem.max_size is not None
    edges = remove_vertices(problem.edges, problem.part.forbidden)
    if not edges.sizes.all():
        return None
    forced = np.unique(edges.items[edges.offsets[:-1][edges.sizes == 1]])
    forced = forced if len(forced) <= TUNING.max_forced_vertices else forced[:0]
    contracted, merges = contract_modules(edges, budget, excluded=[*required, *forced], allows_and=not is_bounded)
    removed_fraction = max(len(merges) / max(1, problem.vertex_count), 1 - len(contracted) / max(1, len(edges)))
    edges, merges = (contracted, merges) if removed_fraction >= TUNING.min_contracted_fraction else (edges, [])
    if not edges.item_counts[required].all():
        return None
    roots = find_component_roots(edges)
    sizes = np.bincount(roots[edges.item_counts > 0], minlength=len(roots))[roots]
    is_pooled = (sizes <= TUNING.max_pooled_size) | is_bounded
    if is_enumerating and len(np.unique(roots[~is_pooled])) > TUNING.max_open_components:
        is_pooled |= ~np.isin(roots, roots[required])
    groups = np.where(is_pooled, -1, roots)
    if len(isolated := forced[sizes[forced] == 1]):  # a forced vertex that is also in longer edges stays with those
        groups[isolated] = groups[edges.item_counts.argmax()]
    if edges is problem.edges and len(np.unique(groups[edges.item_counts > 0])) == 1:
        return [Component.from_problem(problem)]
    expansion = Expansion.from_merges(merges, problem.vertex_count) if merges else None
    components = _iter_components(problem, edges, groups, expansion, budget)
    return sorted(components, key=lambda component: len(component.problem.edges.items))


def _iter_components(
    problem: Problem, edges: SetFamily, groups: Ids, expansion: Expansion | None, budget: Budget
) -> Iterator[Component]:
    """Yield a component per value of `groups`. Vertices and `edges` are sorted by group, so that each is a slice."""
    vertices = np.flatnonzero(edges.item_counts).astype(np.int32)
    vertices = vertices[np.argsort(groups[vertices], kind="stable")]
    vertex_starts = np.unique(groups[vertices], return_index=True)[1]
    edge_groups = groups[edges.items[edges.offsets[:-1]]]
    edges = edges.take(np.argsort(edge_groups, kind="stable")) if len(vertex_starts) > 1 else edges
    edge_starts = compute_offsets(np.unique(edge_groups, return_counts=True)[1])
    new_ids = invert_indices(vertices, problem.vertex_count)
    required = np.sort(new_ids[list(problem.part.required)])
    for index, (start, ids) in enumerate(zip(vertex_starts, np.split(vertices, vertex_starts[1:]), strict=False)):
        budget.check()
        offsets = edges.offsets[edge_starts[index] : edge_starts[index + 1] + 1]
        items = new_ids[edges.items[offsets[0] : offsets[-1]]]
        items -= np.int32(start)
        local_required = required[slice(*np.searchsorted(required, [start, start + len(ids)]))] - start
        local_edges = SetFamily(offsets - offsets[0], items, tuple(range(len(ids))))
        subproblem = Problem(local_edges, max_size=problem.max_size, part=Part(tuple(local_required.tolist())))
        has_module = expansion is not None and expansion.sizes[ids].max() > 1
        yield Component(subproblem, ids, expansion if has_module else None, len(problem.edges) / len(edges))


def contract_modules(
    edges: SetFamily, budget: Budget, excluded: Sequence[int] = (), allows_and: bool = True
) -> tuple[SetFamily, list[Merge]]:
    """Return the contracted edges over the same labels, and the merges in order. `excluded` vertices are not merged.

    >>> edges = SetFamily.from_sets([[0, 1, 2], [0, 1, 3], [3, 4], [2, 4]])
    >>> contracted, merges = contract_modules(edges, Budget(), excluded=[4])
    >>> contracted.to_lists(), merges
    ([[0, 2], [2, 4]], [Merge(kept=0, removed=1, is_and=False), Merge(kept=2, removed=3, is_and=True)])
    """
    merges: list[Merge] = []
    remaining_work = TUNING.max_contraction_passes * len(edges.items) + TUNING.min_rounds * TUNING.round_overhead
    while remaining_work > 0:
        budget.check()
        remaining_work -= len(edges.items) + TUNING.round_overhead
        edges = _drop_supersets_of_singletons(edges)
        degrees = edges.item_counts.copy()
        degrees[list(excluded)] = 0
        if not (is_candidate := (degrees > 0) & (np.bincount(degrees)[degrees] > 1)).any():
            break  # the vertices of a module have equal degrees
        keys = np.random.PCG64(0).random_raw((len(degrees), 2))
        edge_hashes, link_hashes = np.zeros_like(keys), np.zeros_like(keys)
        _add_fingerprints(edges.offsets, edges.items, keys, is_candidate, edge_hashes, link_hashes)
        or_pairs = _find_duplicates(edge_hashes, is_candidate)
        and_pairs = _find_duplicates(link_hashes, is_candidate & allows_and)
        if not or_pairs.size + and_pairs.size:
            break
        merges += [Merge(kept, removed, False) for kept, removed in or_pairs.T.tolist()]
        merges += [Merge(kept, removed, True) for kept, removed in and_pairs.T.tolist()]
        if and_pairs.size:
            edges = edges.take(edges.sum_per_set(np.bincount(and_pairs[1], minlength=len(degrees)) > 0) == 0)
        edges = remove_vertices(edges, or_pairs[1])
    return edges, merges


def _drop_supersets_of_singletons(edges: SetFamily) -> SetFamily:
    """Drop the edges that are redundant because every transversal contains the vertex of a singleton edge."""
    is_singleton = edges.sizes == 1
    is_forced = np.bincount(edges.items[edges.offsets[:-1][is_singleton]], minlength=len(edges.labels)) > 0
    if edges.item_counts[is_forced].sum() == np.count_nonzero(is_singleton):
        return edges
    return edges.take(is_singleton | (edges.sum_per_set(is_forced) == 0))


def _find_duplicates(fingerprints: Words, is_candidate: np.ndarray) -> Counts:
    """Return a column (smallest vertex with the same fingerprint, vertex) for each duplicate among the candidates."""
    vertices = np.flatnonzero(is_candidate)
    _, first_indices, groups = np.unique(
        fingerprints[vertices].view("V16")[:, 0], return_index=True, return_inverse=True
    )
    pairs = np.array([vertices[first_indices[groups]], vertices])
    return pairs[:, pairs[0] != vertices]


@inline_kernel
def _mix_bits(word: Word) -> Word:
    """Apply the SplitMix64 hash function."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _add_fingerprints(
    offsets: Counts, items: Ids, keys: Words, is_candidate: np.ndarray, edge_hashes: Words, link_hashes: Words
) -> None:
    """For each candidate vertex, sum the hashes of its edges, and the hashes of its edges without the vertex itself.

    `keys` has two random words per vertex, and each hash has two words.
    """
    for edge in range(len(offsets) - 1):
        first_sum = second_sum = np.uint64(0)
        for position in range(offsets[edge], offsets[edge + 1]):
            first_sum += keys[as_unsigned(items[as_unsigned(position)]), 0]
            second_sum += keys[as_unsigned(items[as_unsigned(position)]), 1]
        first_hash, second_hash = _mix_bits(first_sum), _mix_bits(second_sum)
        for position in range(offsets[edge], offsets[edge + 1]):
            vertex = as_unsigned(items[as_unsigned(position)])
            if is_candidate[vertex]:
                edge_hashes[vertex, 0] += first_hash
                edge_hashes[vertex, 1] += second_hash
                link_hashes[vertex, 0] += _mix_bits(first_sum - keys[vertex, 0])
                link_hashes[vertex, 1] += _mix_bits(second_sum - keys[vertex, 1])


@kernel
def _expand_nodes(
    items: Ids, low: Ids, high: Ids, modules: Expansion, new_indices: Ids, new_items: Ids, new_low: Ids, new_high: Ids
) -> None:
    """Replace each inner node by the ZDD of its module, and store the index of that ZDD's root in `new_indices`."""
    index = 2
    for node in range(2, len(items)):
        start = modules.positions[as_unsigned(items[node])]
        low_child, high_child = new_indices[as_unsigned(low[node])], new_indices[as_unsigned(high[node])]
        for position in range(start + modules.sizes[as_unsigned(items[node])] - 1, start - 1, -1):
            low_arc, high_arc = modules.low[as_unsigned(position)], modules.high[as_unsigned(position)]
            new_items[as_unsigned(index)] = modules.vertices[as_unsigned(position)]
            new_low[as_unsigned(index)] = (
                low_child if low_arc == _TO_LOW else BOTTOM if low_arc == _TO_BOTTOM else index - low_arc
            )
            new_high[as_unsigned(index)] = high_child if high_arc == _TO_HIGH else index - high_arc
            index += 1
        new_indices[node] = index - 1
