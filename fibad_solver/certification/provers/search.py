"""The `search` prover: a depth-first search for transversals that logs a resolution proof.

A node selects an unhit edge, and descends into each of its vertices that is not forbidden. The child returns a clause,
which becomes the *reason* that forbids the vertex. Once all vertices of the edge are forbidden, their reasons and the
edge resolve to the node's lemma. A node that hits every edge shrinks its set to a minimal transversal, and returns its
blocking clause. If there is no such clause, the formula has a model.

The search backjumps over every node whose vertex is not in the returned clause. A reason stays valid until one of its
own vertices is unassigned.

A node at depth d has d + 1 *edge lists*: the critical edges of each chosen vertex, which no other chosen vertex hits,
and then the unhit edges. An edge list is a bit row over the edges without its zero words. In the `Incidence`, the id of
a vertex is its variable, and the weight of an edge is its clause id. A `member` is the depth of a node on the path, and
thus the index of the edge list of that node's chosen vertex.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.certification.checker.claim import CounterexampleError
from fibad_solver.certification.checker.proof import DELETE, NUMBERS_PER_CHUNK, GapFormula, StepChunks
from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Problem
from fibad_solver.dualization.incidence import Incidence, build_incidence
from fibad_solver.kernels.primitives import (
    ALL_ONES,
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
    find_lowest_bit,
    has_bit,
    inline_kernel,
    intersect_row,
    iter_bits,
    iter_word_bits,
    kernel,
    pack_bits,
    popcount,
    set_bit,
    unpack_bits,
)
from fibad_solver.kernels.sets import transpose_bits
from fibad_solver.runtime.budget import Budget

CLAUSES_USED = "clauses used"
"""The key of `Budget.statistics` that measures this prover's progress, since a proof uses nearly every clause."""
REFUTED, MODEL_FOUND, PAUSED, PATH_FULL = range(4)
"""The statuses of `search_with_proof`. After `PATH_FULL`, the caller must enlarge the arrays of the edge lists."""

_MAX_WORK_PER_CALL = 5_000_000
"""In words of edge lists. Bounds a call to about a hundredth of a second."""


class ClauseIndex(NamedTuple):
    """The clauses that are not edges: the size counter, and the *blocking clauses*, which forbid a set of vertices."""

    keys: Words  # (vertices,) random. The hash of a set is the XOR of its keys
    hashes: Words  # (slots,) an open-addressing table of the blocking clauses, with 0 for a free slot
    ids: Ids  # (slots,) negated once the clause has been used
    binary_conflicts: Words  # (vertices, vertex words) the adjacency matrix of the binary blocking clauses
    sign: int  # the sign of the literals in the edges
    item_mask: Words  # (vertex words,) the vertices that are items rather than selectors
    item_count: int  # the number of the items' variables, including those that are in no edge
    max_size: int  # -1 without a size counter
    counter_id: int  # the id of the size counter's first clause, which follows all edges and blocking clauses


class SearchPath(NamedTuple):
    """The path from the root to the current node. The node at depth d has d chosen vertices.

    In `state`, `clause_id` is the id of the clause in `lemma`, `next_id` that of the next lemma, and `is_open` whether
    `_open_node` has run at `depth`. For the current chunk, `written` is the number of entries in `steps`, and
    `newly_used` the number of blocking clauses that were used for the first time.
    """

    state: Records
    nodes: Records  # (depths,) the branching `edge`, its chosen `vertex`, and as `size` the number of chosen items
    conflicting: Words  # (depths, vertex words) the vertices in a binary clause with a chosen vertex
    forbidden: Words  # (vertex words,) the vertices that have a reason
    reasons: Words  # (vertices, vertex words) the other vertices of the clause that forbids each
    reason_ids: Counts  # (vertices,) the id of that clause
    lemma: Words  # (vertex words,) the vertices of the clause that was found or derived last
    spans: Counts  # (lists, 2) where each edge list starts and ends in `word_indices` and `words`
    word_indices: Ids  # the index of each entry in the full bit row
    words: Words
    hints: Counts  # scratch space for the hints of one lemma
    steps: Counts  # the output buffer, with capacity for one lemma and one deletion after `NUMBERS_PER_CHUNK`


@kernel
def index_blocking_clauses(
    offsets: Counts, literals: Ids, indices: Counts, graph: Incidence, clauses: ClauseIndex
) -> None:
    """Insert the clauses `indices` into the hash table, except those with a variable that is in no edge."""
    for index in indices:
        members, key = literals[offsets[index] : offsets[index + 1]], ZERO
        for literal in members:
            vertex = graph.vertex_by_id[as_unsigned(abs(literal))]
            if vertex < 0:
                break
            key ^= clauses.keys[as_unsigned(vertex)]
        else:
            slot = _find_slot(clauses, key)
            clauses.hashes[slot], clauses.ids[slot] = key, index + 1
            if len(members) == 2:
                first, second = graph.vertex_by_id[abs(members[0])], graph.vertex_by_id[abs(members[1])]
                set_bit(clauses.binary_conflicts[first], second)
                set_bit(clauses.binary_conflicts[second], first)


@kernel
def search_with_proof(
    graph: Incidence, clauses: ClauseIndex, path: SearchPath, max_lemmas: int, edge_sample_size: int
) -> int:
    """Write one chunk of the proof, and return the status. The graph must have an edge."""
    state, work, end_id = path.state[0], 0, path.state[0].next_id + max_lemmas
    state.written = state.newly_used = 0
    while state.next_id < end_id and state.written < NUMBERS_PER_CHUNK and work < _MAX_WORK_PER_CALL:
        depth, has_clause = state.depth, False
        top = _get_span(path, depth, depth)[1]
        entry_count = top - _get_span(path, depth, 0)[0]
        if (depth + 2) * (depth + 3) > 2 * len(path.spans) or top + 2 * entry_count >= len(path.words):
            return PATH_FULL
        if not state.is_open:
            state.is_open = True
            path.nodes[depth].edge = _select_smallest_edge(graph, path, depth, edge_sample_size)
            has_clause = _open_node(graph, clauses, path, depth)
            if has_clause and not state.clause_id:
                return MODEL_FOUND
        if not has_clause:
            vertex = _select_next_vertex(graph, path, depth)
            if vertex >= 0 and not _exceeds_size_bound(clauses, path, depth, vertex):
                _descend(graph, clauses, path, depth, vertex)
                work += entry_count + 32 * len(path.lemma)
                continue
            _derive_lemma(graph, clauses, path, depth, vertex >= 0)
        if _backjump(clauses, path):
            return REFUTED
    return PAUSED


@inline_kernel
def _select_smallest_edge(graph: Incidence, path: SearchPath, depth: int, sample_size: int) -> int:
    """Return the edge with the fewest allowed vertices among about `sample_size` unhit edges."""
    best, min_count, sampled_count = 0, 1 << 30, 0
    for entry in range(*_get_span(path, depth, depth)):
        sampled_count += popcount(path.words[as_unsigned(entry)])
        for edge in iter_word_bits(path.words[as_unsigned(entry)], path.word_indices[as_unsigned(entry)]):
            count = 0
            for word in range(len(path.lemma)):
                count += popcount(_get_allowed_vertices(graph, path, depth, edge, word))
            best, min_count = (edge, count) if count < min_count else (best, min_count)
        if min_count == 0 or sampled_count >= sample_size:
            break
    return best


@inline_kernel
def _open_node(graph: Incidence, clauses: ClauseIndex, path: SearchPath, depth: int) -> bool:
    """Forbid each vertex of the node's edge that completes a transversal, without descending into it.

    Return True if the node is finished: a transversal has no blocking clause, or one without the completing vertex.
    """
    last_entry = _get_span(path, depth, depth)[1] - 1
    last_edge = 64 * path.word_indices[last_entry] + find_lowest_bit(path.words[last_entry])
    for word in range(len(path.lemma)):
        candidates = _get_allowed_vertices(graph, path, depth, path.nodes[depth].edge, word)
        candidates &= graph.vertices_by_edge[last_edge, word]
        while candidates:
            vertex, candidates = 64 * word + find_lowest_bit(candidates), clear_lowest_bit(candidates)
            if _exceeds_size_bound(clauses, path, depth, vertex):
                return False
            missed_edge = _find_missed_edge(graph, path, depth, depth, vertex)
            if missed_edge >= 0:
                candidates &= graph.vertices_by_edge[missed_edge, word]
                continue
            path.nodes[depth].vertex = vertex
            _look_up_transversal(graph, clauses, path, depth)
            if not path.state[0].clause_id or not has_bit(path.lemma, vertex):
                return True
            _forbid_vertex(path, vertex)
    return False


@inline_kernel
def _look_up_transversal(graph: Incidence, clauses: ClauseIndex, path: SearchPath, depth: int) -> None:
    """Shrink the vertices of the nodes down to `depth` to a minimal transversal, and store it in `path.lemma`.

    Set `state.clause_id` to its blocking clause, or to 0 if it has none. The deepest vertices are removed first.
    """
    last_vertex, key, has_removed = path.nodes[depth].vertex, ZERO, False
    path.lemma[:] = ZERO
    set_bit(path.lemma, last_vertex)
    for member in range(depth - 1, -1, -1):
        is_critical = _find_missed_edge(graph, path, depth, member, last_vertex) >= 0
        if is_critical or (has_removed and _is_needed(graph, path, member)):
            set_bit(path.lemma, path.nodes[as_unsigned(member)].vertex)
        else:
            has_removed = True
    intersect_row(path.lemma, clauses.item_mask)
    for vertex in iter_bits(path.lemma):
        key ^= clauses.keys[as_unsigned(vertex)]
    path.state[0].clause_id = _use_blocking_clause(clauses, path, key)


@inline_kernel
def _is_needed(graph: Incidence, path: SearchPath, member: int) -> bool:
    """Return whether the vertex of node `member` hits an edge that no earlier vertex and none of the lemma hits."""
    for entry in range(*_get_span(path, member + 1, member)):
        edges = path.words[as_unsigned(entry)]
        for vertex in iter_bits(path.lemma):
            edges &= ~graph.edges_by_vertex[as_unsigned(vertex), as_unsigned(path.word_indices[as_unsigned(entry)])]
        if edges:
            return True
    return False


@inline_kernel
def _descend(graph: Incidence, clauses: ClauseIndex, path: SearchPath, depth: int, vertex: int) -> None:
    """Choose `vertex`, and compute the child's edge lists.

    The parent's unhit edges split into the critical edges of `vertex` and the child's unhit edges.
    """
    edges, top = graph.edges_by_vertex[vertex], _get_span(path, depth, depth)[1]
    for member in range(depth + 2):
        start, flip = top, ZERO if member == depth else ALL_ONES
        for entry in range(*_get_span(path, depth, min(member, depth))):
            word_index = path.word_indices[as_unsigned(entry)]
            kept = path.words[as_unsigned(entry)] & (edges[as_unsigned(word_index)] ^ flip)
            path.word_indices[as_unsigned(top)], path.words[as_unsigned(top)] = word_index, kept
            top += kept != ZERO
        target = _get_list_index(depth + 1, member)
        path.spans[target, 0], path.spans[target, 1] = start, top
    for word in range(len(path.lemma)):
        path.conflicting[depth + 1, word] = path.conflicting[depth, word] | clauses.binary_conflicts[vertex, word]
    path.nodes[depth].vertex = vertex
    path.nodes[depth + 1].size = path.nodes[depth].size + has_bit(clauses.item_mask, vertex)
    path.state[0].depth, path.state[0].is_open = depth + 1, False


@inline_kernel
def _derive_lemma(graph: Incidence, clauses: ClauseIndex, path: SearchPath, depth: int, is_at_size_bound: bool) -> None:
    """Write the lemma of a node whose edge has no allowed vertex, or whose set has reached `max_size`."""
    state, edge = path.state[0], path.nodes[depth].edge
    path.lemma[:] = ZERO
    hint_count = (
        _explain_size_bound(graph, clauses, path, depth, graph.vertices_by_edge[edge])
        if is_at_size_bound
        else _resolve_reasons(clauses, path, graph.vertices_by_edge[edge])
    )
    state.clause_id, state.next_id = state.next_id, state.next_id + 1
    _write_numbers(path, (state.clause_id,))
    for vertex in iter_bits(path.lemma):
        _write_numbers(path, (-clauses.sign * graph.ids[as_unsigned(vertex)],))
    _write_numbers(path, (0,))
    _write_numbers(path, path.hints[:hint_count])
    _write_numbers(path, (graph.weights[edge], 0))


@inline_kernel
def _resolve_reasons(clauses: ClauseIndex, path: SearchPath, edge: Words) -> int:
    """Make the union of the reasons of `edge`'s vertices the lemma, and hint their clauses. Return the hint count."""
    count = 0
    for vertex in iter_bits(edge):
        if has_bit(path.forbidden, vertex):
            for word in range(len(path.lemma)):
                path.lemma[word] |= path.reasons[as_unsigned(vertex), word]
            path.hints[count] = path.reason_ids[as_unsigned(vertex)]
        else:
            member = 0
            while not has_bit(clauses.binary_conflicts[path.nodes[member].vertex], vertex):
                member += 1
            set_bit(path.lemma, path.nodes[member].vertex)
            key = clauses.keys[vertex] ^ clauses.keys[path.nodes[member].vertex]
            path.hints[count] = _use_blocking_clause(clauses, path, key)
        count += 1
    return count


@inline_kernel
def _explain_size_bound(graph: Incidence, clauses: ClauseIndex, path: SearchPath, depth: int, edge: Words) -> int:
    """Make the chosen items the lemma, and hint the counter clauses that falsify `edge`. Return the hint count.

    The forward pass propagates that `max_size` variables are true, and the backward pass that all others are false.
    With `exceeds` as in `check.build_gap_formula`, clause `carry_id` derives `exceeds[variable][level]` from
    `exceeds[variable - 1][level]`, and clause `carry_id + 1` derives it from `variable` being true.
    """
    for member in range(depth):
        set_bit(path.lemma, path.nodes[member].vertex)
    intersect_row(path.lemma, clauses.item_mask)
    hints, level_count, level, count = path.hints, clauses.max_size + 1, 0, 0
    for variable in range(1, clauses.item_count + 1):
        vertex, carry_id = graph.vertex_by_id[variable], clauses.counter_id + 2 * ((variable - 1) * level_count + level)
        if vertex >= 0 and has_bit(path.lemma, vertex):
            hints[count], count, level = carry_id + 1, count + 1, level + 1
        elif level:
            hints[count], count = carry_id - 2, count + 1
    hints[count], count = clauses.counter_id + 2 * clauses.item_count * level_count, count + 1
    for variable in range(clauses.item_count, 0, -1):
        vertex, carry_id = graph.vertex_by_id[variable], clauses.counter_id + 2 * ((variable - 1) * level_count + level)
        if vertex >= 0 and has_bit(path.lemma, vertex):
            hints[count], count, level = carry_id + 1, count + 1, level - 1
        else:
            hints[count], hints[count + 1] = carry_id, carry_id + 1
            count += 1 + (vertex >= 0 and has_bit(edge, vertex))
    return count


@inline_kernel
def _backjump(clauses: ClauseIndex, path: SearchPath) -> bool:
    """Return to the deepest node whose vertex is in the clause, and forbid it. Return True if the clause is empty.

    The lemmas among the reasons that become invalid are deleted.
    """
    state, start = path.state[0], path.state[0].written
    _write_numbers(path, (state.next_id - 1, DELETE))
    while state.depth:
        state.depth -= 1
        vertex = path.nodes[state.depth].vertex
        for other in iter_bits(path.forbidden):
            if has_bit(path.reasons[as_unsigned(other)], vertex):
                clear_bit(path.forbidden, other)
                if path.reason_ids[as_unsigned(other)] >= clauses.counter_id:
                    _write_numbers(path, (path.reason_ids[as_unsigned(other)],))
        if has_bit(path.lemma, vertex):
            _forbid_vertex(path, vertex)
            _write_numbers(path, (0,))
            state.written = state.written if state.written > start + 3 else start  # omits an empty deletion
            return False
    state.written = start
    return True


@inline_kernel
def _forbid_vertex(path: SearchPath, vertex: int) -> None:
    """Make the clause in `path.lemma` the reason of `vertex`."""
    copy_row(path.reasons[as_unsigned(vertex)], path.lemma)
    clear_bit(path.reasons[as_unsigned(vertex)], vertex)
    set_bit(path.forbidden, vertex)
    path.reason_ids[as_unsigned(vertex)] = path.state[0].clause_id


@inline_kernel
def _select_next_vertex(graph: Incidence, path: SearchPath, depth: int) -> int:
    """Return the first allowed vertex of the node's edge, or -1."""
    for word in range(len(path.lemma)):
        branches = _get_allowed_vertices(graph, path, depth, path.nodes[depth].edge, word)
        if branches:
            return 64 * word + find_lowest_bit(branches)
    return -1


@inline_kernel
def _exceeds_size_bound(clauses: ClauseIndex, path: SearchPath, depth: int, vertex: int) -> bool:
    return path.nodes[depth].size == clauses.max_size and has_bit(clauses.item_mask, vertex)


@inline_kernel
def _get_allowed_vertices(graph: Incidence, path: SearchPath, depth: int, edge: int, word: int) -> Word:
    return graph.vertices_by_edge[as_unsigned(edge), as_unsigned(word)] & ~(
        path.forbidden[as_unsigned(word)] | path.conflicting[as_unsigned(depth), as_unsigned(word)]
    )


@inline_kernel
def _find_missed_edge(graph: Incidence, path: SearchPath, depth: int, member: int, vertex: int) -> int:
    """Return an edge without `vertex` from list `member` of the node at `depth`, or -1."""
    for entry in range(*_get_span(path, depth, member)):
        word_index = path.word_indices[as_unsigned(entry)]
        edges = path.words[as_unsigned(entry)] & ~graph.edges_by_vertex[as_unsigned(vertex), as_unsigned(word_index)]
        if edges:
            return 64 * word_index + find_lowest_bit(edges)
    return -1


@inline_kernel
def _get_span(path: SearchPath, depth: int, member: int) -> tuple[int, int]:
    """Return the range of entries of list `member` of the node at `depth`. List `depth` is the unhit edges."""
    return path.spans[_get_list_index(depth, member), 0], path.spans[_get_list_index(depth, member), 1]


@inline_kernel
def _get_list_index(depth: int, member: int) -> int:
    return as_unsigned((depth * (depth + 1) >> 1) + member)


@inline_kernel
def _use_blocking_clause(clauses: ClauseIndex, path: SearchPath, key: Word) -> int:
    """Return the id of the clause with this hash, or 0, and count its first use."""
    slot = _find_slot(clauses, key)
    path.state[0].newly_used += clauses.ids[slot] > 0
    clauses.ids[slot] = -abs(clauses.ids[slot])
    return -int(clauses.ids[slot])


@inline_kernel
def _find_slot(clauses: ClauseIndex, key: Word) -> int:
    """Return the slot of this hash, or the free slot for it."""
    mask = np.uint64(len(clauses.hashes) - 1)
    slot = key & mask
    while clauses.hashes[slot] != key and clauses.hashes[slot] != ZERO:
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@inline_kernel
def _write_numbers(path: SearchPath, numbers: Counts | tuple[int, ...]) -> None:
    for number in numbers:
        path.steps[as_unsigned(path.state[0].written)] = number
        path.state[0].written += 1


@dataclass(frozen=True)
class SearchTuning:
    edge_sample_size: int = 64
    """Number of unhit edges among which a node branches on the smallest."""
    lemmas_per_chunk: int = 2048
    """Maximum number of lemmas in one time slice of the portfolio."""
    initial_depth: int = 32
    """The depth for which edge lists are first allocated."""


TUNING = SearchTuning()


def prove_by_search(formula: GapFormula, budget: Budget) -> StepChunks:
    """Enumerate the transversals of the clauses of one sign, and refute each with a clause of the other sign."""
    # Without auxiliary variables, the edges are the clauses of the rarer sign: a node's cost is linear in the edges.
    is_symmetric = formula.max_size is None and not formula.selector_count
    sign = -1 if is_symmetric and 2 * len(formula.select_clauses(-1)) < formula.clause_count else 1
    graph, clauses = _index_formula(formula, sign, budget)
    path = _start_path(graph, formula, budget)
    status = PAUSED if len(graph.weights) else MODEL_FOUND
    while status != MODEL_FOUND:
        status = search_with_proof(graph, clauses, path, TUNING.lemmas_per_chunk, TUNING.edge_sample_size)
        budget.statistics[CLAUSES_USED] += int(path.state[0].newly_used)
        budget.report_progress("lemmas", int(path.state[0].next_id) - formula.clause_count)
        yield path.steps[: path.state[0].written]
        if status == REFUTED:
            return
        if status == PATH_FULL:
            arrays = {name: getattr(path, name) for name in ("spans", "word_indices", "words")}
            budget.check_memory(3 * sum(array.nbytes for array in arrays.values()), "the prover's search")
            path = path._replace(**{name: np.concatenate([array, array]) for name, array in arrays.items()})
    chosen = graph.ids[unpack_bits(path.lemma, len(graph.ids))]
    raise CounterexampleError(
        formula.decode_model(chosen if sign > 0 else np.setdiff1d(np.arange(len(formula.items)) + 1, chosen))
    )


def _index_formula(formula: GapFormula, sign: int, budget: Budget) -> tuple[Incidence, ClauseIndex]:
    """Return the clauses of `sign` as edges, whose weights are their clause ids, and an index of the other clauses."""
    edge_indices, blocking_indices = formula.select_clauses(sign), formula.select_clauses(-sign)
    edges = SetFamily(formula.offsets, formula.literals, ()).take(edge_indices)
    edges = SetFamily(edges.offsets, np.abs(edges.items), tuple(range(len(formula.items) + formula.selector_count + 1)))
    graph = build_incidence(Problem(edges, edge_weights=edge_indices + 1), budget)
    vertex_count, item_mask = len(graph.ids), pack_bits(graph.ids <= len(formula.items))
    if formula.selector_count:
        # Move the edges with a selector to the front. Every node samples the first edges, so it then detects at once
        # that a required item has lost its critical edges.
        order = np.argsort(~(graph.vertices_by_edge & ~item_mask).any(axis=1), kind="stable")
        rows = graph.vertices_by_edge[order]
        graph = graph._replace(
            vertices_by_edge=rows, edges_by_vertex=transpose_bits(rows, vertex_count), weights=graph.weights[order]
        )
    slot_count = 2 << (5 * len(blocking_indices) // 4).bit_length()
    budget.check_memory(12 * slot_count + 8 * vertex_count * len(item_mask), "the prover's table of clauses")
    clauses = ClauseIndex(
        keys=np.random.default_rng(0).integers(1, 2**64, vertex_count, np.uint64),
        hashes=np.zeros(slot_count, np.uint64),
        ids=np.zeros(slot_count, np.int32),
        binary_conflicts=np.zeros((vertex_count, len(item_mask)), np.uint64),
        sign=sign,
        item_mask=item_mask,
        item_count=len(formula.items),
        max_size=-1 if formula.max_size is None else formula.max_size,
        counter_id=formula.counter_start + 1,
    )
    index_blocking_clauses(formula.offsets, formula.literals, blocking_indices, graph, clauses)
    return graph, clauses


def _start_path(graph: Incidence, formula: GapFormula, budget: Budget) -> SearchPath:
    """Allocate the state of the search, at the root, where all edges are unhit."""
    vertex_count, width = len(graph.ids), graph.vertices_by_edge.shape[1]
    all_edges = pack_bits(np.ones(len(graph.weights), bool))
    entry_count = TUNING.initial_depth * (len(all_edges) + TUNING.initial_depth)
    budget.check_memory(16 * vertex_count * width + 12 * entry_count, "the prover's search")
    path = SearchPath(
        state=allocate_records(1, "depth is_open written newly_used next_id clause_id"),
        nodes=allocate_records(vertex_count + 2, "edge vertex size"),
        conflicting=np.zeros((vertex_count + 2, width), np.uint64),
        forbidden=np.zeros(width, np.uint64),
        reasons=np.zeros((vertex_count, width), np.uint64),
        reason_ids=np.zeros(vertex_count, np.int64),
        lemma=np.zeros(width, np.uint64),
        # The first entries are the root's list of unhit edges. All others are overwritten before they are read.
        spans=np.resize(np.array([0, len(all_edges)], np.int64), (TUNING.initial_depth**2, 2)),
        word_indices=np.arange(entry_count, dtype=np.int32),
        words=np.resize(all_edges, entry_count),
        hints=np.empty(vertex_count + 3 * len(formula.items) + 2, np.int64),
        steps=np.empty(NUMBERS_PER_CHUNK + 3 * (vertex_count + len(formula.items)) + 16, np.int64),
    )
    path.state[0].next_id = formula.clause_count + 1
    return path
