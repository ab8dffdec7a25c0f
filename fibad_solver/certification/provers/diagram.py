"""The `diagram` prover, for formulas whose search tree is huge but whose binary decision diagram (BDD) is small.

The BDD logs a proof of each operation, after Bryant and Heule.

Each node gets an extension variable, defined to equal its high child if its branching variable is true and its low
child otherwise. Conjoining two nodes proves the lemma that together they imply the result.

The sorted clauses of one sign are the leaves of a trie. They are folded from last to first, so that at each depth one
lemma, "a literal of the prefix is true, or this node is", replaces all clauses below. Both signs are conjoined at depth
0, where the result is the false terminal unless the formula has a model.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.certification.checker.claim import CounterexampleError
from fibad_solver.certification.checker.proof import DELETE, NUMBERS_PER_CHUNK, GapFormula, StepChunks
from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Problem
from fibad_solver.diagrams.zdd import INITIAL_CAPACITY, NodeTable, find_or_add_node
from fibad_solver.dualization.backends.zdd import VertexOrderPortfolio
from fibad_solver.kernels.primitives import (
    Counts,
    Ids,
    Record,
    Records,
    allocate_records,
    as_unsigned,
    inline_kernel,
    kernel,
)
from fibad_solver.runtime.budget import Budget

TRUE = 2**31 - 1
FALSE = -TRUE
"""The two terminals. They also serve as constant literals, which are never written."""

_DOWN_HIGH, _DOWN_LOW, _UP_HIGH, _UP_LOW = range(4)
"""The offsets of a node's four defining clauses. DOWN: the node implies the child. UP: the child implies the node.

The HIGH clauses apply if the branching variable is true, and the LOW clauses if it is false.
"""
_NUMBERS_PER_OPERATION = 80
"""Upper bound on the output of one operation (a node's definition and two lemmas), without the prefix's literals."""
_BYTES_PER_ENTRY = 400
"""Estimated size of a table entry, including the definitions and lemmas that the checker stores for it."""


class ProvingBdd(NamedTuple):
    """A BDD that logs LRAT steps. A node is identified by its extension variable, or is `TRUE` or `FALSE`.

    The fields of `state` are `clause` and `depth`, the row and the trie depth at which `fold_clauses` resumes;
    `next_id`, the next clause id; `written` and `premises`, the used lengths of `steps` and `premises`; and
    `clause_count`, the number of clauses in the formula.
    """

    state: Records
    variable_by_level: Counts  # (levels,)
    node_base: int  # node i has the variable `node_base + i`
    table: NodeTable  # a child is stored as its variable
    first_ids: Ids  # (capacity,) the id of the first of each node's four clauses
    cache: NodeTable  # an entry per conjunction, whose two children are the operands
    results: Ids  # (capacity, 2) the node and the lemma id of each cache entry, or 0 while it is pending
    calls: Records  # (depths,) the stack of pending conjunctions; `high` is 0 until the high cofactor is computed
    folded: Counts  # (depths,) at depth d, the conjunction of the clauses folded so far, without their prefix
    folded_ids: Counts  # (depths,) the id of the lemma `prefix or folded[d]`; the prefix is the first d - 1 literals
    premises: Counts  # rows of an id and three literals: the clauses from which the next lemma may follow
    assumed: Counts  # the literals that are true while `_end_lemma` selects hints from `premises`
    steps: Counts  # the output buffer for one chunk of the proof

    @staticmethod
    def allocate(variable_by_level: Counts, variable_count: int, clause_count: int, chunk_size: int) -> "ProvingBdd":
        state = allocate_records(1, "clause depth next_id written premises clause_count")
        state["next_id"], state["clause_count"], depths = clause_count + 1, clause_count, len(variable_by_level) + 3
        table, cache = (NodeTable.allocate(INITIAL_CAPACITY + depths) for _ in range(2))
        return ProvingBdd(
            state,
            variable_by_level,
            node_base=variable_count + 1 - table.node_count[0],
            table=table,
            first_ids=np.zeros(len(table.nodes), np.int32),
            cache=cache,
            results=np.zeros((len(cache.nodes), 2), np.int32),
            calls=allocate_records(depths, "first second entry high high_id"),
            folded=np.full(depths, TRUE),
            folded_ids=np.zeros(depths, np.int64),
            premises=np.zeros((5, 4), np.int64),
            assumed=np.zeros(10, np.int64),
            steps=np.empty(chunk_size + 2 * depths, np.int64),
        )

    def reserve_capacity(self, budget: Budget) -> "ProvingBdd":
        """Return the diagram, with twice the capacity if a table is full."""
        entry_counts = int(self.table.node_count[0]), int(self.cache.node_count[0])
        if max(entry_counts) + len(self.calls) < len(self.first_ids):
            return self
        table, cache = (
            table.grow(budget, 2 * _BYTES_PER_ENTRY * sum(entry_counts)) for table in (self.table, self.cache)
        )
        first_ids, results = (np.concatenate([array, np.zeros_like(array)]) for array in (self.first_ids, self.results))
        return self._replace(table=table, first_ids=first_ids, cache=cache, results=results)


@kernel
def fold_clauses(bdd: ProvingBdd, levels: Ids, ids: Counts, sign: int) -> bool:
    """Fold the clauses from `state.clause` down, until the chunk or the table is full. Return True after the last.

    A row of `levels` is a clause's levels plus 1, ascending and padded with 0. `state.depth` is -1 between clauses.
    """
    state = bdd.state[0]
    state.written = 0
    while state.clause >= 0:
        row, shared_length = levels[state.clause], 0
        if state.depth < 0:
            state.depth = 1
            while row[state.depth - 1]:
                state.depth += 1
            bdd.folded[state.depth], bdd.folded_ids[state.depth] = FALSE, ids[state.clause]
        while state.clause and row[shared_length] and row[shared_length] == levels[state.clause - 1, shared_length]:
            shared_length += 1
        while state.depth > (shared_length + 1 if state.clause else 0):
            if not _fold_child(bdd, row, state.depth - 1, sign):
                return False
            state.depth -= 1
        state.clause, state.depth = state.clause - 1, -1
    return True


@inline_kernel
def _fold_child(bdd: ProvingBdd, row: Ids, depth: int, sign: int) -> bool:
    """Merge the child at `depth + 1` into its later siblings at `depth`. Return False if out of capacity."""
    siblings, child = bdd.folded[depth], bdd.folded[depth + 1]
    conjunction, conjunction_id = _conjoin(bdd, siblings, child)
    if not conjunction or not _has_capacity(bdd):
        return False
    node, literal = conjunction, FALSE
    if depth:
        literal = sign * bdd.variable_by_level[row[depth - 1] - 1]
        node = _get_or_define_node(
            bdd, row[depth - 1] - 1, siblings if sign > 0 else conjunction, conjunction if sign > 0 else siblings
        )
    is_new = depth > 0 and conjunction != siblings
    _add_premise(bdd, bdd.folded_ids[depth], siblings, FALSE, FALSE)
    if is_new:
        _add_definition_premise(bdd, node, _UP_HIGH if sign > 0 else _UP_LOW)
    _add_premise(bdd, bdd.folded_ids[depth + 1], literal, child, FALSE)
    _add_premise(bdd, conjunction_id, -siblings, -child, conjunction)
    if is_new:
        _add_definition_premise(bdd, node, _UP_LOW if sign > 0 else _UP_HIGH)
    lemma_id = _begin_lemma(bdd)
    for level in row[: max(0, depth - 1)]:
        _write_numbers(bdd, sign * bdd.variable_by_level[level - 1])
    _end_lemma(bdd, node, FALSE, FALSE, FALSE)
    _delete_lemmas(bdd, bdd.folded_ids[depth], bdd.folded_ids[depth + 1])
    bdd.folded[depth], bdd.folded_ids[depth] = node, lemma_id
    bdd.folded[depth + 1], bdd.folded_ids[depth + 1] = TRUE, 0
    return True


@inline_kernel
def _conjoin(bdd: ProvingBdd, first: int, second: int) -> tuple[int, int]:
    """Return the conjunction and the id of its lemma, or 0 if it needs none. The node is 0 if out of capacity.

    Finished subproblems are cached, so a repeated call resumes the work.
    """
    depth = 0
    while True:
        first, second = min(first, second), max(first, second)
        result, lemma_id, entry = first, 0, 0
        if first != FALSE and second != TRUE and first != second:
            if not _has_capacity(bdd):
                return 0, 0
            entry = find_or_add_node(bdd.cache, 0, first, second)
            result, lemma_id = bdd.results[as_unsigned(entry), 0], bdd.results[as_unsigned(entry), 1]
        if not result:
            call, depth = bdd.calls[depth], depth + 1
            call.first, call.second, call.entry, call.high = first, second, entry, 0
        else:
            while depth and bdd.calls[depth - 1].high:
                if not _has_capacity(bdd):
                    return 0, 0
                depth -= 1
                result, lemma_id = _finish_conjunction(bdd, depth, result, lemma_id)
            if not depth:
                return result, lemma_id
            call = bdd.calls[depth - 1]
            call.high, call.high_id = result, lemma_id
        level = min(_get_node(bdd, call.first).level, _get_node(bdd, call.second).level)
        # `call.high` serves as `is_low`: it is non-zero once the high cofactor is computed.
        first, second = (
            _get_cofactor(bdd, call.first, level, call.high),
            _get_cofactor(bdd, call.second, level, call.high),
        )


@inline_kernel
def _get_node(bdd: ProvingBdd, node_variable: int) -> Record:
    return bdd.table.nodes[as_unsigned(node_variable - bdd.node_base)]


@inline_kernel
def _get_cofactor(bdd: ProvingBdd, node_variable: int, level: int, is_low: int) -> int:
    node = _get_node(bdd, node_variable)
    return node_variable if node.level > level else node.low if is_low else node.high


@inline_kernel
def _finish_conjunction(bdd: ProvingBdd, depth: int, low: int, low_id: int) -> tuple[int, int]:
    """Build the node from both cofactors. Prove the implication for the high branch, and then unconditionally."""
    call = bdd.calls[depth]
    level = min(_get_node(bdd, call.first).level, _get_node(bdd, call.second).level)
    result, variable = _get_or_define_node(bdd, level, call.high, low), bdd.variable_by_level[level]
    lemma_id = high_lemma_id = 0
    for is_low in range(2 if result != call.first and result != call.second else 0):
        high_lemma_id = lemma_id
        _add_premise(bdd, high_lemma_id, -variable, FALSE, FALSE)
        first, second = _get_cofactor(bdd, call.first, level, is_low), _get_cofactor(bdd, call.second, level, is_low)
        for operand in (call.first, call.second):
            if _get_node(bdd, operand).level == level:
                _add_definition_premise(bdd, operand, _DOWN_HIGH + is_low)
        _add_premise(bdd, low_id if is_low else call.high_id, -first, -second, low if is_low else call.high)
        if low != call.high:
            _add_definition_premise(bdd, result, _UP_HIGH + is_low)
        lemma_id = _begin_lemma(bdd)
        _end_lemma(bdd, -call.first, -call.second, result, FALSE if is_low else -variable)
    _delete_lemmas(bdd, high_lemma_id, 0)
    bdd.results[call.entry, 0], bdd.results[call.entry, 1] = result, lemma_id
    return result, lemma_id


@inline_kernel
def _get_or_define_node(bdd: ProvingBdd, level: int, high: int, low: int) -> int:
    """Return the node with these children, and write its definition if it is new."""
    if high == low:
        return high
    state, index = bdd.state[0], find_or_add_node(bdd.table, level, low, high)
    node_variable, first_id = bdd.node_base + index, state.next_id
    if bdd.first_ids[index]:
        return node_variable
    bdd.first_ids[index], state.next_id = first_id, first_id + 4
    for clause_index in range(4):
        node_literal, branch_literal, child = _get_definition_clause(bdd, node_variable, clause_index)
        if child != TRUE:
            _write_numbers(bdd, first_id + clause_index, node_literal, branch_literal, child, 0)
            # LRAT requires a definition to list the clauses that contain the negation of its first literal.
            high_hint = -first_id - _DOWN_HIGH if clause_index >= _UP_HIGH and high != TRUE else FALSE
            low_hint = -first_id - _DOWN_LOW if clause_index >= _UP_HIGH and low != TRUE else FALSE
            _write_numbers(bdd, high_hint, low_hint, 0)
    return node_variable


@inline_kernel
def _get_definition_clause(bdd: ProvingBdd, node_variable: int, clause_index: int) -> tuple[int, int, int]:
    node, direction = _get_node(bdd, node_variable), 1 if clause_index >= _UP_HIGH else -1
    variable = bdd.variable_by_level[as_unsigned(node.level)]
    if clause_index in (_DOWN_HIGH, _UP_HIGH):
        return direction * node_variable, -variable, -direction * node.high
    return direction * node_variable, variable, -direction * node.low


@inline_kernel
def _add_definition_premise(bdd: ProvingBdd, node_variable: int, clause_index: int) -> None:
    node_literal, branch_literal, child = _get_definition_clause(bdd, node_variable, clause_index)
    clause_id = bdd.first_ids[as_unsigned(node_variable - bdd.node_base)] + clause_index
    _add_premise(bdd, clause_id, node_literal, branch_literal, child)


@inline_kernel
def _add_premise(bdd: ProvingBdd, clause_id: int, first: int, second: int, third: int) -> None:
    """Add a candidate hint, without the literals of the lemma's prefix, unless the clause is constantly true."""
    if clause_id and max(first, second, third) != TRUE:
        row = bdd.premises[as_unsigned(bdd.state[0].premises)]
        row[0], row[1], row[2], row[3] = clause_id, first, second, third
        bdd.state[0].premises += 1


@inline_kernel
def _begin_lemma(bdd: ProvingBdd) -> int:
    _write_numbers(bdd, bdd.state[0].next_id)
    bdd.state[0].next_id += 1
    return bdd.state[0].next_id - 1


@inline_kernel
def _end_lemma(bdd: ProvingBdd, first: int, second: int, third: int, fourth: int) -> None:
    """Write the last literals of a lemma, and as its hints those premises that unit propagation uses."""
    _write_numbers(bdd, first, second, third, fourth, 0)
    assumed, count = bdd.assumed, 0
    for literal in (first, second, third, fourth):
        assumed[count], count = -literal, count + (literal != FALSE)
    for premise in range(bdd.state[0].premises):
        unassigned_count, unit, is_satisfied = 0, 0, False
        for literal in bdd.premises[premise, 1:]:
            is_false = literal == FALSE
            for assumption in assumed[:count]:
                is_false, is_satisfied = is_false | (assumption == -literal), is_satisfied | (assumption == literal)
            unassigned_count, unit = (unassigned_count, unit) if is_false else (unassigned_count + 1, literal)
        if unassigned_count < 2 and not is_satisfied:
            _write_numbers(bdd, bdd.premises[premise, 0])
            if not unassigned_count:
                break
            assumed[count], count = unit, count + 1
    _write_numbers(bdd, 0)
    bdd.state[0].premises = 0


@inline_kernel
def _delete_lemmas(bdd: ProvingBdd, first_id: int, second_id: int) -> None:
    """Write the deletion of those of the two ids that belong to lemmas."""
    first = first_id if first_id > bdd.state[0].clause_count else FALSE
    second = second_id if second_id > bdd.state[0].clause_count else FALSE
    if max(first, second) != FALSE:
        _write_numbers(bdd, bdd.state[0].next_id - 1, DELETE, first, second, 0)


@inline_kernel
def _write_numbers(bdd: ProvingBdd, *numbers: int) -> None:
    """Append `numbers` to the proof, except the literal `FALSE`."""
    for number in numbers:
        bdd.steps[as_unsigned(bdd.state[0].written)] = number
        bdd.state[0].written += number != FALSE


@inline_kernel
def _has_capacity(bdd: ProvingBdd) -> bool:
    capacity = len(bdd.steps) - len(bdd.folded) - _NUMBERS_PER_OPERATION
    entry_count = max(bdd.table.node_count[0], bdd.cache.node_count[0])
    return bdd.state[0].written < capacity and entry_count + len(bdd.calls) < len(bdd.first_ids)


def prove_by_diagram(formula: GapFormula, budget: Budget) -> StepChunks:
    """Conjoin all clauses into one BDD. The formula must have no size counter."""
    indices_by_sign = {sign: formula.select_clauses(sign) for sign in (1, -1)}
    variables = tuple(range(formula.variable_count + 1))
    clauses = SetFamily(formula.offsets, np.abs(formula.literals), variables)
    smaller = clauses.take(min(indices_by_sign.values(), key=lambda indices: clauses.sizes[indices].sum()))
    # Dualize the clauses of the sign with fewer literals, by ZDD and without proof logging, under several variable
    # orders. The BDD uses the order that finishes first.
    problem = Problem(SetFamily.from_codes(smaller.offsets, smaller.items, variables))
    dualized = yield from VertexOrderPortfolio(problem, budget).run()
    order = np.concatenate([dualized.order, np.setdiff1d(variables[1:], dualized.order)]).astype(np.int64)
    bdd = ProvingBdd.allocate(order, formula.variable_count, formula.clause_count, NUMBERS_PER_CHUNK)
    for sign, indices in indices_by_sign.items():
        levels, permutation = _sort_clause_levels(clauses.take(indices), order, budget)
        ids, is_done = indices[permutation] + 1, False
        bdd.state["clause"], bdd.state["depth"] = len(ids) - 1, -1
        while not is_done:
            bdd = bdd.reserve_capacity(budget)
            budget.report_progress("diagram nodes", int(bdd.table.node_count[0]))
            is_done = fold_clauses(bdd, levels, ids, sign)
            yield bdd.steps[: bdd.state["written"][0]]
    if bdd.folded[0] != FALSE:
        raise CounterexampleError(formula.decode_model(_extract_model(bdd)))


def _sort_clause_levels(clauses: SetFamily, order: np.ndarray, budget: Budget) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of levels per clause, as `fold_clauses` takes them, and the clause index of each row."""
    sizes, level_by_variable = clauses.sizes, np.append(0, np.argsort(order) + 1).astype(np.int32)
    width = int(sizes.max(initial=0)) + 1
    budget.check_memory(13 * len(clauses) * width, "the prover's sorted clauses")
    # `TRUE` is used only as the largest int32, so that the padding sorts last.
    rows, is_used = np.full((len(clauses), width), TRUE, np.int32), np.arange(width) < sizes[:, None]
    rows[is_used] = level_by_variable[clauses.items]
    rows.sort()
    rows[~is_used] = 0
    budget.check()
    # The big-endian bytes of the rows sort in the lexicographic order of the rows.
    permutation = np.argsort(rows.astype(">i4").view(f"S{4 * width}").ravel())
    return rows[permutation], permutation


def _extract_model(bdd: ProvingBdd) -> np.ndarray:
    """Return the true variables on a path from the root to the true terminal."""
    node_variable, true_variables = bdd.folded[0], []
    while node_variable != TRUE:
        node = bdd.table.nodes[node_variable - bdd.node_base]
        node_variable = node["high"] if node["low"] == FALSE else node["low"]
        true_variables += [bdd.variable_by_level[node["level"]]] * bool(node["low"] == FALSE)
    return np.array(true_variables, np.int64)
