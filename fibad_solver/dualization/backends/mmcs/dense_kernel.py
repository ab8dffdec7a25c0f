"""MMCS (Murakami and Uno, 2014) on bit matrices: a depth-first search whose chosen set is minimal at every node.

An edge is *critical* for a chosen vertex if no other chosen vertex hits it. Invariant: every chosen vertex has a
critical edge, and still has one after any single candidate is added.

A node has one *edge list* per chosen vertex, with its critical edges, followed by the list of unhit edges. An edge list
is a bit row over the edges without its zero words, so it gets shorter with depth. A critical edge that contains no
candidate is *safe*: it stays critical in the entire subtree, so its list is dropped.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.backends.mmcs.output_buffer import (
    FINISHED,
    OUTPUT_FULL,
    PAUSED,
    STACK_FULL,
    STEPS_PER_CALL,
    OutputBuffer,
    append_set,
    has_capacity,
)
from fibad_solver.dualization.incidence import Incidence
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Ids,
    Records,
    Word,
    Words,
    allocate_records,
    as_unsigned,
    clear_bit,
    clear_lowest_bit,
    copy_row,
    count_common_bits,
    find_highest_bit,
    find_lowest_bit,
    inline_kernel,
    intersect_row,
    iter_bits,
    iter_word_bits,
    kernel,
    pack_bits,
    popcount,
)
from fibad_solver.kernels.sets import compute_offsets, insert_member

_INITIAL_DEPTH = 32
"""The stack's initial capacity, which most searches never exceed."""
_INFINITY = 1 << 30


class SearchParameters(NamedTuple):
    """The constants of one search."""

    root_depth: int  # the number of required vertices
    delta: int
    is_delta_free: bool
    max_size: int
    min_count: int  # the minimum support of a transversal, or 0
    tidsets: Words  # (vertices + 1, row words) the transactions that contain each vertex, followed by all transactions
    current_tidset: Words  # (row words,) scratch space
    edge_sample_size: int  # see `MmcsTuning`
    safe_edge_trials: int


class NodeStack(NamedTuple):
    """The path from the root to the current node. Node d has chosen d vertices."""

    current: Records  # one record: the current depth, and whether that node is expanded
    chosen: Ids  # (depths,) the branching vertex of each node
    members: Ids  # (depths,) the ids of the chosen vertices, ascending
    candidates: Words  # (depths, vertex words) the vertices that each node may still add
    branches: Words  # (depths, vertex words) the candidates in its branching edge that it has not yet branched on
    first_list: Counts  # (depths,) node d owns the lists first_list[d]:first_list[d + 1]
    spans: Counts  # (lists, 2) where each list starts and ends in `word_indices` and `words`
    word_indices: Ids  # the index of each entry in the uncompressed bit row
    words: Words

    @staticmethod
    def create_root(graph: Incidence, required: Ids, allowed: Words) -> "NodeStack | None":
        """Return the node that has chosen the required vertices, or None if one of them has no critical edge."""
        columns, all_edges = graph.edges_by_vertex[required], pack_bits(np.ones(len(graph.vertices_by_edge), bool))
        hit_twice = np.bitwise_or.reduce(columns[1:] & np.bitwise_or.accumulate(columns[:-1]))
        lists = np.vstack([columns & ~hit_twice, all_edges & ~np.bitwise_or.reduce(columns)])
        bounds = compute_offsets(np.count_nonzero(lists, axis=1))
        if not np.diff(bounds[:-1]).all():
            return None
        root, entry_count = len(required), int(bounds[-1])
        depth_capacity, entry_capacity = root + _INITIAL_DEPTH, _INITIAL_DEPTH * (entry_count + _INITIAL_DEPTH)
        stack = NodeStack(
            current=allocate_records(1, "depth is_expanded"),
            chosen=np.empty(depth_capacity, np.int32),
            members=np.empty(depth_capacity, np.int32),
            candidates=np.empty((depth_capacity, len(allowed)), np.uint64),
            branches=np.empty((depth_capacity, len(allowed)), np.uint64),
            first_list=np.empty(depth_capacity, np.int64),
            spans=np.empty((depth_capacity * _INITIAL_DEPTH, 2), np.int64),
            word_indices=np.empty(entry_capacity, np.int32),
            words=np.empty(entry_capacity, np.uint64),
        )
        stack.current["depth"] = root
        stack.chosen[:root], stack.members[:root] = required, np.sort(graph.ids[required])
        stack.candidates[root] = allowed  # `_expand_node` removes the chosen vertices
        stack.first_list[root : root + 2] = 0, len(lists)
        stack.spans[: len(lists)] = np.column_stack([bounds[:-1], bounds[1:]])
        stack.word_indices[:entry_count], stack.words[:entry_count] = np.nonzero(lists)[1], lists[lists != 0]
        return stack

    @property
    def depth(self) -> int:
        return int(self.current[0].depth)

    def grow(self) -> "NodeStack":
        """Return a copy with twice the capacity for depths, lists or entries, whichever is a third full."""
        list_count = self.first_list[self.depth + 1]
        used_lengths = {
            "current": 0,
            "spans": list_count,
            "word_indices": self.spans[list_count - 1, 1],
            "words": self.spans[list_count - 1, 1],
        }
        return NodeStack._make(
            np.concatenate([array, np.empty_like(array)])
            if 3 * used_lengths.get(name, self.depth) >= len(array)
            else array
            for name, array in self._asdict().items()
        )


@kernel
def search_dense(
    graph: Incidence, parameters: SearchParameters, stack: NodeStack, output: OutputBuffer
) -> tuple[int, int]:
    """Resume the search for a bounded time, appending to `output`. Return the status and the step count."""
    depth, is_expanded, step_count = stack.current[0].depth, stack.current[0].is_expanded != 0, 0
    status = FINISHED
    while depth >= parameters.root_depth:
        if not is_expanded:
            if not _expand_node(graph, parameters, stack, output, depth):
                status = OUTPUT_FULL
                break
            is_expanded = True
        vertex = _find_first_vertex(stack.branches[depth])
        if vertex < 0 and parameters.delta:
            # The branching edge stays unhit in the remaining branches, so another one is needed.
            _choose_edge(graph, parameters, stack, depth)
            vertex = _find_first_vertex(stack.branches[depth])
        if vertex < 0:
            depth -= 1
            if depth >= parameters.root_depth:
                _remove_member(stack.members, depth, graph.ids[stack.chosen[depth]])
            continue
        first, end = stack.first_list[depth], stack.first_list[depth + 1]
        top = stack.spans[end - 1, 1]
        size = top - stack.spans[first, 0]
        if (
            depth + 3 > len(stack.chosen)
            or 2 * end - first + 1 > len(stack.spans)
            or top + 2 * size >= len(stack.words)
        ):
            status = STACK_FULL
            break
        if step_count > STEPS_PER_CALL:
            status = PAUSED
            break
        step_count += size + 64 + (end - first) * graph.vertices_by_edge.shape[1] + parameters.tidsets.size
        _descend(graph, stack, depth, vertex)
        depth, is_expanded = depth + 1, False
    stack.current[0].depth, stack.current[0].is_expanded = depth, is_expanded
    return status, step_count


@inline_kernel
def _expand_node(
    graph: Incidence, parameters: SearchParameters, stack: NodeStack, output: OutputBuffer, depth: int
) -> bool:
    """Emit the transversals at a new node and set its branches. Return False if `output` is full."""
    candidates, branches = stack.candidates[depth], stack.branches[depth]
    unhit, width = stack.first_list[depth + 1] - 1, len(candidates)
    branches[:] = ZERO
    missed_weight = _sum_weights(graph, stack, unhit, parameters.delta)
    # Critical edge lists only shrink, so no superset of a set that is not delta-free is delta-free.
    slack = parameters.delta if parameters.is_delta_free else max(0, parameters.delta - missed_weight)
    is_viable = _is_minimal(graph, stack, depth, slack) and _drop_infrequent(parameters, stack, depth)
    if is_viable and missed_weight <= parameters.delta:
        if not has_capacity(output, 1, depth):
            return False
        _emit_transversal(stack, output, depth, -1)
    if not is_viable or missed_weight <= parameters.delta or depth >= parameters.max_size:
        candidates[:] = ZERO
        return True

    for word in range(width):
        allowed = candidates[word]
        for critical in range(unhit - 1, stack.first_list[depth] - 1, -1):
            if stack.spans[critical, 0] < stack.spans[critical, 1]:
                allowed &= ~_select_common_vertices(graph, stack, critical, word, allowed)
        candidates[word] = allowed

    if not parameters.delta:
        # A candidate in every unhit edge completes a transversal, and is in no other one below this node.
        count = 0
        for word in range(width):
            branches[word] = _select_common_vertices(graph, stack, unhit, word, candidates[word])
            count += popcount(branches[word])
        if not has_capacity(output, count, depth + 1):
            return False
        for word in range(width):
            completing, branches[word] = branches[word], ZERO
            candidates[word] &= ~completing
            for vertex in iter_word_bits(completing, word):
                _emit_transversal(stack, output, depth, graph.ids[as_unsigned(vertex)])
        if depth + 1 == parameters.max_size:
            return True
    if parameters.max_size < len(graph.ids) and _exceeds_packing_bound(
        graph, parameters, stack, depth, parameters.max_size - depth + parameters.delta
    ):
        candidates[:] = ZERO
    elif _choose_edge(graph, parameters, stack, depth) and not parameters.delta:
        _drop_safe_lists(graph, parameters, stack, depth)
    return True


@inline_kernel
def _descend(graph: Incidence, stack: NodeStack, depth: int, vertex: int) -> None:
    """Choose `vertex`, which is in an unhit edge, and build the edge lists of the child node."""
    clear_bit(stack.branches[depth], vertex)
    clear_bit(stack.candidates[depth], vertex)
    edges, spans = graph.edges_by_vertex[vertex], stack.spans
    target = stack.first_list[depth + 1]
    unhit, top = target - 1, spans[target - 1, 1]
    for critical in range(stack.first_list[depth], unhit):
        if spans[critical, 0] < spans[critical, 1]:
            top = _filter_edge_list(stack, critical, edges, ~ZERO, target, top)
            target += 1
    top = _filter_edge_list(stack, unhit, edges, ZERO, target, top)
    _filter_edge_list(stack, unhit, edges, ~ZERO, target + 1, top)
    stack.first_list[depth + 2] = target + 2
    copy_row(stack.candidates[depth + 1], stack.candidates[depth])
    stack.chosen[depth] = vertex
    insert_member(stack.members, depth, graph.ids[vertex], stack.members)


@inline_kernel
def _filter_edge_list(stack: NodeStack, source: int, edges: Words, flip: Word, target: int, top: int) -> int:
    """Build the list `target` at entry `top` from the edges of `source` in `edges ^ flip`. Return its end."""
    stack.spans[target, 0] = top
    for entry in range(stack.spans[source, 0], stack.spans[source, 1]):
        word_index = stack.word_indices[as_unsigned(entry)]
        kept = stack.words[as_unsigned(entry)] & (edges[as_unsigned(word_index)] ^ flip)
        stack.word_indices[as_unsigned(top)], stack.words[as_unsigned(top)] = word_index, kept
        top += kept != ZERO
    stack.spans[target, 1] = top
    return top


@inline_kernel
def _get_first_edge(stack: NodeStack, entry: int, edges: Word) -> int:
    return as_unsigned(stack.word_indices[as_unsigned(entry)] * 64 + find_lowest_bit(edges))


@inline_kernel
def _select_common_vertices(graph: Incidence, stack: NodeStack, edge_list: int, word: int, mask: Word) -> Word:
    """Return the vertices of `mask`, which is word `word` of a bit row, that are in every edge of a non-empty list."""
    start, end = stack.spans[edge_list, 0], stack.spans[edge_list, 1]
    for entry in (start, end - 1):  # a few edges usually exclude most vertices, with no conditional jump
        entry_edges, first_edge = stack.words[as_unsigned(entry)], 64 * stack.word_indices[as_unsigned(entry)]
        mask &= graph.vertices_by_edge[as_unsigned(first_edge + find_lowest_bit(entry_edges)), word]
        mask &= graph.vertices_by_edge[as_unsigned(first_edge + find_highest_bit(entry_edges)), word]
    unchecked = mask
    while unchecked:
        edges = graph.edges_by_vertex[as_unsigned(word * 64 + find_lowest_bit(unchecked))]
        unchecked = clear_lowest_bit(unchecked)
        for entry in range(start, end):
            missed_edges = stack.words[as_unsigned(entry)] & ~edges[as_unsigned(stack.word_indices[as_unsigned(entry)])]
            if missed_edges:
                mask &= graph.vertices_by_edge[_get_first_edge(stack, entry, missed_edges), word]
                break
        unchecked &= mask
    return mask


@inline_kernel
def _choose_edge(graph: Incidence, parameters: SearchParameters, stack: NodeStack, depth: int) -> bool:
    """Branch on the sampled unhit edge with the fewest candidates. Return False if the node is infeasible."""
    candidates, branches = stack.candidates[depth], stack.branches[depth]
    unhit = stack.first_list[depth + 1] - 1
    best_edge, min_candidates, sampled_count, unhittable_weight = as_unsigned(0), _INFINITY, 0, 0
    saw_all_edges = True
    for entry in range(stack.spans[unhit, 0], stack.spans[unhit, 1]):
        if min_candidates == 1 or (sampled_count > parameters.edge_sample_size and min_candidates < _INFINITY):
            saw_all_edges = False
            break
        edges = stack.words[as_unsigned(entry)]
        sampled_count += popcount(edges)
        for edge in iter_word_bits(edges, stack.word_indices[as_unsigned(entry)]):
            count = 0
            for word in range(len(candidates)):
                usable = graph.vertices_by_edge[as_unsigned(edge), word] & candidates[word]
                branches[word] |= usable
                count += popcount(usable)
            if count == 0:
                unhittable_weight += graph.weights[as_unsigned(edge)]
                if unhittable_weight > parameters.delta:
                    branches[:] = ZERO
                    return False
            elif count < min_candidates:
                best_edge, min_candidates = as_unsigned(edge), count
    for word in range(len(candidates)):
        if saw_all_edges:  # `branches` now contains every candidate that is in an unhit edge
            candidates[word] = branches[word]
        branches[word] = (
            candidates[word] & graph.vertices_by_edge[best_edge, word] if min_candidates < _INFINITY else ZERO
        )
    return min_candidates < _INFINITY


@inline_kernel
def _exceeds_packing_bound(
    graph: Incidence, parameters: SearchParameters, stack: NodeStack, depth: int, bound: int
) -> bool:
    """Return whether a greedy packing has more than `bound` unhit edges with disjoint candidates."""
    candidates, used = stack.candidates[depth], stack.branches[depth]
    unhit, packed, remaining_samples = stack.first_list[depth + 1] - 1, 0, parameters.edge_sample_size
    end = stack.spans[unhit, 1]
    for entry in range(stack.spans[unhit, 0], end):
        if remaining_samples <= 0 or not packed <= bound < packed + 64 * (end - entry):
            break
        for edge in iter_word_bits(stack.words[as_unsigned(entry)], stack.word_indices[as_unsigned(entry)]):
            remaining_samples -= 1
            if not count_common_bits(used, graph.vertices_by_edge[as_unsigned(edge)]):
                for word in range(len(used)):
                    used[word] |= graph.vertices_by_edge[as_unsigned(edge), word] & candidates[word]
                packed, remaining_samples = packed + 1, remaining_samples + parameters.edge_sample_size
    used[:] = ZERO
    return packed > bound


@inline_kernel
def _drop_infrequent(parameters: SearchParameters, stack: NodeStack, depth: int) -> bool:
    """Remove the candidates that would make the chosen set infrequent. Return whether the chosen set is frequent."""
    if not parameters.min_count:
        return True
    tidset = parameters.current_tidset
    copy_row(tidset, parameters.tidsets[-1])
    for vertex in stack.chosen[:depth]:
        intersect_row(tidset, parameters.tidsets[vertex])
    for vertex in iter_bits(stack.candidates[depth]):
        if count_common_bits(tidset, parameters.tidsets[vertex]) < parameters.min_count:
            clear_bit(stack.candidates[depth], vertex)
    return count_common_bits(tidset, tidset) >= parameters.min_count


@inline_kernel
def _drop_safe_lists(graph: Incidence, parameters: SearchParameters, stack: NodeStack, depth: int) -> None:
    """Empty each critical edge list that has a safe edge among its first entries."""
    candidates = stack.candidates[depth]
    for critical in range(stack.first_list[depth], stack.first_list[depth + 1] - 1):
        start = stack.spans[critical, 0]
        for entry in range(start, min(start + parameters.safe_edge_trials, stack.spans[critical, 1])):
            edge = _get_first_edge(stack, entry, stack.words[as_unsigned(entry)])
            if not count_common_bits(candidates, graph.vertices_by_edge[edge]):
                stack.spans[critical, 1] = start
                break


@inline_kernel
def _sum_weights(graph: Incidence, stack: NodeStack, edge_list: int, cutoff: int) -> int:
    """Return the total weight of the edges of a list. Above `cutoff`, the result may be a lower bound."""
    start, end = stack.spans[edge_list, 0], stack.spans[edge_list, 1]
    if end - start > cutoff:
        return end - start
    total = 0
    for entry in range(start, end):
        for edge in iter_word_bits(stack.words[as_unsigned(entry)], stack.word_indices[as_unsigned(entry)]):
            total += graph.weights[as_unsigned(edge)]
    return total


@inline_kernel
def _is_minimal(graph: Incidence, stack: NodeStack, depth: int, slack: int) -> bool:
    """Return whether the critical edges of every chosen vertex weigh more than `slack`."""
    is_minimal = True
    if slack:
        for critical in range(stack.first_list[depth], stack.first_list[depth + 1] - 1):
            is_minimal &= _sum_weights(graph, stack, critical, slack) > slack
    return is_minimal


@inline_kernel
def _find_first_vertex(vertices: Words) -> int:
    for vertex in iter_bits(vertices):
        return vertex
    return -1


@inline_kernel
def _remove_member(members: Ids, count: int, item: int) -> None:
    """Remove `item` from the sorted `members[: count + 1]`."""
    for index in range(count):
        members[index] = members[index + (members[index] >= item)]


@inline_kernel
def _emit_transversal(stack: NodeStack, output: OutputBuffer, depth: int, item: int) -> None:
    """Append the chosen vertices to `output`, together with `item` unless it is negative."""
    target = output.items[append_set(output, depth + (item >= 0)) :]
    # If `item` is negative, a sentinel is written just past the set. `has_capacity` leaves one spare element for it.
    insert_member(stack.members, depth, item if item >= 0 else (1 << 31) - 1, target)
