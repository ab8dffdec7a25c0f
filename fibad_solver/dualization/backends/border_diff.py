"""The `border-diff` backend (Dong and Li, 2005), which updates the minimal transversals edge by edge.

A set that hits the new edge is kept. Every other set is extended by each vertex of the edge, and an extension is
dropped if it contains a kept set. Such a kept set hits the edge in that vertex only, and its other vertices are in the
set that was extended.

The sets are stored in slots, both as a bit row of vertices per slot and as a bit row of slots per vertex. The sets that
miss the edge are processed in groups. A group is also indexed by vertex, so that one kept set is compared with all its
members at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Part, Problem
from fibad_solver.dualization.incidence import build_incidence
from fibad_solver.dualization.protocol import Backend, Search, find_unsupported_feature
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Record,
    Records,
    Words,
    allocate_records,
    as_unsigned,
    clear_bit,
    copy_row,
    count_common_bits,
    count_words,
    find_lowest_bit,
    has_bit,
    inline_kernel,
    iter_bits,
    iter_word_bits,
    kernel,
    set_bit,
    unpack_bits,
)
from fibad_solver.kernels.sets import extract_elements, renumber_items
from fibad_solver.runtime.budget import Budget

_GROUP_WORDS = 32
"""Groups have up to 2,048 sets. A larger group amortizes each comparison better, but exceeds the CPU cache."""
_STEPS_PER_CALL = 10_000_000
"""A step is one word operation, so the kernel returns about every 10 ms."""
_SETS_PER_BATCH = 1 << 15


@dataclass(frozen=True)
class BorderDiff(Backend):
    """Dong and Li's edge-by-edge algorithm, compiled. It stores every transversal before it yields the first."""

    name = "border-diff"

    def unsupported(self, problem: Problem) -> str | None:
        return find_unsupported_feature(problem)

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        graph = build_incidence(problem, budget)
        dual = IncrementalDual(len(graph.ids), budget, problem.max_size)
        dual.add(graph.vertices_by_edge & graph.get_allowed_vertices(part))
        for rows in dual.iter_new_batches():
            yield part.select(SetFamily(*renumber_items(*extract_elements(rows), graph.ids), problem.edges.labels))
        return None


class IncrementalDual:
    """The minimal transversals of the edges added so far. Edges and transversals are bit rows."""

    def __init__(self, vertex_count: int, budget: Budget, max_size: int | None = None) -> None:
        self._budget, self._max_size = budget, vertex_count if max_size is None else max_size
        self._state, self._slots = _ExtensionState.allocate(vertex_count), _SlotTable.create_initial(vertex_count)

    def add(self, edges: Words) -> None:
        """Update the transversals for more `edges`."""
        cursor = self._state.cursor[0]
        cursor.edge = 0
        while cursor.edge < len(edges):
            if _add_edges(edges, self._max_size, self._state, self._slots):
                byte_count = 2 * sum(array.nbytes for array in self._slots)
                hint = "The backend mmcs can stream them (--stream, --count)."
                self._budget.check_memory(byte_count, "Border-Diff's transversals", hint)
                self._slots = self._slots.grow()
            if cursor.edge < len(edges):
                self._budget.report_progress("edges", int(cursor.edge))

    def iter_new_batches(self) -> Iterator[Words]:
        """Yield, in batches, the transversals that no earlier call has yielded."""
        new_slots = np.flatnonzero(unpack_bits(self._slots.is_alive & self._slots.is_new, len(self._slots.free_slots)))
        self._slots.is_new[:] = 0
        for start in range(0, len(new_slots), _SETS_PER_BATCH):
            yield self._slots.vertices_by_slot[new_slots[start : start + _SETS_PER_BATCH]]


class _SlotTable(NamedTuple):
    """The current transversals, one per slot. The last five fields are bit rows over the slots."""

    vertices_by_slot: Words  # (slots, vertex words)
    free_slots: Counts  # (slots,) a stack
    slots_by_vertex: Words  # (vertices, slot words)
    is_alive: Words
    is_new: Words  # set when a slot is filled, and cleared by `IncrementalDual.iter_new_batches`
    is_missing: Words  # the sets that miss the current edge
    is_hit_once: Words  # the sets with exactly one vertex in it
    candidates: Words  # those of them that must still be compared with the current group

    @staticmethod
    def create_initial(vertex_count: int) -> "_SlotTable":
        """Return the table for no edges, whose only transversal is the empty set."""
        flags = (np.array([first_word], np.uint64) for first_word in (1, 1, 0, 0, 0))
        vertices_by_slot = np.zeros((64, count_words(vertex_count)), np.uint64)
        return _SlotTable(vertices_by_slot, np.zeros(64, np.int64), np.zeros((vertex_count, 1), np.uint64), *flags)

    def grow(self) -> "_SlotTable":
        """Return a copy with twice the slots."""
        return _SlotTable._make(
            np.concatenate([array, np.zeros_like(array)], axis=int(array is self.slots_by_vertex)) for array in self
        )


class _ExtensionState(NamedTuple):
    """The progress of the update for the current edge."""

    cursor: Records  # one record; `free_slot_count` is the length of the stack `free_slots`
    members: Words  # (64 * _GROUP_WORDS, vertex words) the sets of the group
    # (vertices, _GROUP_WORDS) The members that contain a vertex or, for a vertex of the edge, those whose extension
    # by it is not minimal.
    members_by_vertex: Words
    union: Words  # (vertex words,) the vertices of the edge and of the group
    supersets: Words  # (_GROUP_WORDS,) scratch space

    @staticmethod
    def allocate(vertex_count: int) -> "_ExtensionState":
        cursor = allocate_records(1, "edge used_slot_count free_slot_count group_size next_member")
        cursor["used_slot_count"], word_count = 1, count_words(vertex_count)
        shapes = (64 * _GROUP_WORDS, word_count), (vertex_count, _GROUP_WORDS), word_count, _GROUP_WORDS
        return _ExtensionState(cursor, *(np.empty(shape, np.uint64) for shape in shapes))


@kernel
def _add_edges(edges: Words, max_size: int, state: _ExtensionState, slots: _SlotTable) -> bool:
    """Process `edges` from `cursor.edge` on, for a bounded time. Return whether `slots` must grow.

    The group is empty between two edges. Otherwise its comparisons and then its extensions are resumed.
    """
    cursor, step_count = state.cursor[0], 0
    while cursor.edge < len(edges) and step_count <= _STEPS_PER_CALL:
        edge, word_count = edges[cursor.edge], (cursor.used_slot_count + 63) >> 6
        if not cursor.group_size:
            step_count += _classify_sets(edge, slots, word_count)
        else:
            for slot in iter_bits(slots.candidates[:word_count]):
                clear_bit(slots.candidates, slot)
                step_count += _compare_with_group(edge, slots.vertices_by_slot[as_unsigned(slot)], state)
                if step_count > _STEPS_PER_CALL:
                    return False
            while cursor.next_member < cursor.group_size:
                capacity = cursor.free_slot_count + len(slots.free_slots) - cursor.used_slot_count
                is_full = capacity < len(slots.slots_by_vertex)
                if is_full or step_count > _STEPS_PER_CALL:
                    return is_full
                step_count += _extend_member(edge, cursor.next_member, max_size, state, slots)
                cursor.next_member += 1
        cursor.group_size, cursor.next_member = _gather_group(edge, state, slots, word_count), 0
        if cursor.group_size:
            step_count += _find_candidates(state, slots, word_count)
        else:
            cursor.edge += 1
    return False


@inline_kernel
def _classify_sets(edge: Words, slots: _SlotTable, word_count: int) -> int:
    """Compute `slots.is_missing` and `slots.is_hit_once` for `edge`. Return the step count."""
    is_missing, is_hit_once = slots.is_missing, slots.is_hit_once
    for word in range(word_count):
        is_missing[word], is_hit_once[word] = slots.is_alive[word], ZERO
    for vertex in iter_bits(edge):
        containing = slots.slots_by_vertex[as_unsigned(vertex)]
        for word in range(word_count):
            is_hit_once[word] = (is_hit_once[word] & ~containing[word]) | (is_missing[word] & containing[word])
            is_missing[word] &= ~containing[word]
    return count_common_bits(edge, edge) * (word_count + 4) + 16


@inline_kernel
def _gather_group(edge: Words, state: _ExtensionState, slots: _SlotTable, word_count: int) -> int:
    """Move the next sets that miss `edge` from their slots to the group. Return their number."""
    cursor, count = state.cursor[0], 0
    copy_row(state.union, edge)
    for slot in iter_bits(slots.is_missing[:word_count]):
        if not count & 63:
            state.members_by_vertex[:, count >> 6] = ZERO
        clear_bit(slots.is_missing, slot)
        clear_bit(slots.is_alive, slot)
        slots.free_slots[cursor.free_slot_count] = slot
        cursor.free_slot_count += 1
        copy_row(state.members[count], slots.vertices_by_slot[slot])
        for vertex in iter_bits(state.members[count]):
            set_bit(state.union, vertex)
            clear_bit(slots.slots_by_vertex[as_unsigned(vertex)], slot)
            set_bit(state.members_by_vertex[as_unsigned(vertex)], count)
        count += 1
        if count == len(state.members):
            break
    return count


@inline_kernel
def _find_candidates(state: _ExtensionState, slots: _SlotTable, word_count: int) -> int:
    """Compute `slots.candidates`, and return the step count.

    A set with a vertex outside `state.union` is no subset of an extension. Such sets are filtered out vertex by vertex,
    for as long as that is cheaper than comparing the remaining ones, which is tested at every eighth vertex.
    """
    candidates, filter_count = slots.candidates[:word_count], 0
    copy_row(candidates, slots.is_hit_once[:word_count])
    for vertex in range(len(slots.slots_by_vertex) - 1, -1, -1):
        if not has_bit(state.union, vertex):
            if not filter_count & 7 and 16 * count_common_bits(candidates, candidates) < word_count:
                break
            containing, filter_count = slots.slots_by_vertex[vertex], filter_count + 1
            for word in range(word_count):
                candidates[word] &= ~containing[word]
    return (filter_count + 2) * word_count + len(slots.slots_by_vertex)


@inline_kernel
def _compare_with_group(edge: Words, kept_set: Words, state: _ExtensionState) -> int:
    """Mark the extensions of group members that would contain `kept_set` as non-minimal. Return the step count."""
    supersets, word_count, step_count, edge_vertex = state.supersets, (state.cursor[0].group_size + 63) >> 6, 8, 0
    for word in range(word_count):
        supersets[word] = ~ZERO
    for vertex_word in range(len(edge)):
        vertices = kept_set[vertex_word] & ~edge[vertex_word]
        if vertices != kept_set[vertex_word]:
            edge_vertex = vertex_word * 64 + find_lowest_bit(kept_set[vertex_word] & edge[vertex_word])
        for vertex in iter_word_bits(vertices, vertex_word):
            containing, any_superset = state.members_by_vertex[as_unsigned(vertex)], ZERO
            for word in range(word_count):
                supersets[word] &= containing[word]
                any_superset |= supersets[word]
            step_count += word_count + 4
            if any_superset == ZERO:
                return step_count
    for word in range(word_count):
        state.members_by_vertex[edge_vertex, word] |= supersets[word]
    return step_count


@inline_kernel
def _extend_member(edge: Words, member: int, max_size: int, state: _ExtensionState, slots: _SlotTable) -> int:
    """Store each minimal extension of `member` by a vertex of `edge`. Return the step count."""
    size, step_count = count_common_bits(state.members[member], state.members[member]), 4
    if size < max_size:
        for vertex in iter_bits(edge):
            step_count += 4
            if not has_bit(state.members_by_vertex[as_unsigned(vertex)], member):
                _store_set(state.members[member], vertex, state.cursor[0], slots)
                step_count += 4 * size + len(edge)
    return step_count


@inline_kernel
def _store_set(member: Words, added_vertex: int, cursor: Record, slots: _SlotTable) -> None:
    if cursor.free_slot_count:
        cursor.free_slot_count -= 1
        slot = slots.free_slots[cursor.free_slot_count]
    else:
        slot = cursor.used_slot_count
        cursor.used_slot_count += 1
    set_bit(slots.is_alive, slot)
    set_bit(slots.is_new, slot)
    copy_row(slots.vertices_by_slot[slot], member)
    set_bit(slots.vertices_by_slot[slot], added_vertex)
    for vertex in iter_bits(slots.vertices_by_slot[slot]):
        set_bit(slots.slots_by_vertex[as_unsigned(vertex)], slot)
