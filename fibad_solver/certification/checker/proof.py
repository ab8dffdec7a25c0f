"""A streaming LRAT checker, which stores only the lemmas that the proof has not deleted.

A step is `id literals 0 hints 0`, which adds a lemma, or `id DELETE ids 0`. A lemma is valid by one of two rules:

- Reverse unit propagation: with all literals of the lemma false, each hinted clause is unit, until one is falsified.
- Definition, for a lemma without positive hints: its first literal is of the newest variable, and every resolvent on
  that literal is a tautology. The lemma is then a blocked clause, and adding it preserves satisfiability.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from fibad_solver.certification.checker.claim import ProofError
from fibad_solver.kernels.primitives import allocate_records, inline_kernel, kernel
from fibad_solver.runtime.budget import Budget

DELETE = -(2**62)
"""The number that represents LRAT's `d`."""
NUMBERS_PER_CHUNK = 1 << 17
"""The size of a prover's chunks: one megabyte, so that a chunk is still in the CPU cache when it is checked."""
_MAX_LITERALS_PER_CALL = 30_000_000
"""Bounds the time between two deadline checks to a few hundredths of a second."""

StepChunks = Generator[np.ndarray | int | None, None, None]
"""The output of a prover per time slice: a chunk of complete steps, or a value that is not an array if there are none.

A slice takes a few hundredths of a second, and its chunk is valid only until the next slice starts.
"""


class GapFormula(NamedTuple):
    """A CNF formula whose models are the counterexamples to a claim, such as the sets in the gap between two borders.

    Clause i is `literals[offsets[i]:offsets[i + 1]]`, and has the id i + 1 in a proof.
    """

    offsets: np.ndarray
    literals: np.ndarray
    items: np.ndarray
    """Variable i + 1 is true if the set contains `items[i]`."""
    selector_count: int
    """Number of variables that each select a critical edge of a required item.

    They follow the variables of `items`, and precede those of the size counter, which encodes `max_size`.
    """
    variable_count: int
    max_size: int | None
    """The bound of the size counter, if there is one."""
    counter_start: int
    """Number of clauses before the size counter's. In each of them, all literals have the same sign."""

    @property
    def clause_count(self) -> int:
        return len(self.offsets) - 1

    def select_clauses(self, sign: int) -> np.ndarray:
        """Return the indices of the clauses whose literals have `sign`, excluding the size counter's."""
        return np.flatnonzero(self.literals[self.offsets[: self.counter_start]] * sign > 0)

    def decode_model(self, true_variables: np.ndarray) -> np.ndarray:
        """Return the items of the set that a model represents."""
        return np.sort(self.items[true_variables[true_variables <= len(self.items)] - 1])


class _LemmaStore(NamedTuple):
    """The lemmas of a proof in compressed sparse row form, by ascending id."""

    ids: np.ndarray
    is_alive: np.ndarray
    offsets: np.ndarray
    literals: np.ndarray
    falsified_by: np.ndarray  # indexed by signed literal: the id of the last lemma whose check made it false
    state: np.ndarray  # `definition_start` is the id of the lemma that introduced the newest variable, or 0 if none has


class ProofChecker:
    """Checks one proof of unsatisfiability, a chunk at a time."""

    def __init__(self, formula: GapFormula, budget: Budget) -> None:
        self._formula, self._budget = formula, budget
        state, empty = (
            allocate_records(1, "count step_id last_id variables definition_start is_refuted"),
            np.zeros(0, int),
        )
        state["last_id"], state["variables"] = formula.clause_count, formula.variable_count
        self._store = _LemmaStore(empty, np.zeros(0, bool), np.zeros(1, np.int64), np.zeros(0, np.int32), empty, state)

    def check_chunk(self, steps: np.ndarray) -> bool:
        """Check complete steps, and return whether the empty clause was derived. An invalid step is a `ProofError`."""
        steps, position, formula = np.array(steps, np.int64), 0, self._formula
        if len(steps) and steps[-1]:
            raise ProofError("its last step does not end with 0")
        self._reserve_capacity(len(steps))
        while position < len(steps) and not self._store.state["is_refuted"][0]:
            self._budget.check()
            try:
                position = _check_steps(formula.offsets, formula.literals, self._store, steps, position)
            except ProofError as error:
                raise ProofError(f"step {self._store.state['step_id'][0]} {error}") from None
        return bool(self._store.state["is_refuted"][0])

    def _reserve_capacity(self, chunk_size: int) -> None:
        """Grow the store for a chunk of `chunk_size` numbers. Reallocation also drops the deleted lemmas."""
        ids, is_alive, offsets, literals, falsified_by, state = self._store
        count, variable_count, max_new_lemmas = int(state["count"][0]), int(state["variables"][0]), chunk_size // 3 + 1
        if count + max_new_lemmas > len(ids) or offsets[count] + chunk_size > len(literals):
            is_kept, sizes = is_alive[:count], np.diff(offsets[: count + 1])
            ids, literals = ids[:count][is_kept], literals[: offsets[count]][np.repeat(is_kept, sizes)]
            state["count"] = len(ids)
            # Doubling amortizes the cost of this copy.
            free_lemmas, free_literals = len(ids) + 2 * max_new_lemmas, len(literals) + 4 * chunk_size
            self._budget.check_memory(34 * free_lemmas + 8 * free_literals, "the undeleted lemmas of the proof")
            offsets = np.pad(np.cumsum(sizes[is_kept]), (1, free_lemmas))
            ids, literals = np.pad(ids, (0, free_lemmas), "empty"), np.pad(literals, (0, free_literals), "empty")
            is_alive = np.ones(len(ids), bool)
        if 2 * (variable_count + max_new_lemmas) >= len(falsified_by):
            falsified_by = np.zeros(4 * (variable_count + max_new_lemmas), np.int64)
        self._store = _LemmaStore(ids, is_alive, offsets, literals, falsified_by, state)


@kernel
def _check_steps(offsets: np.ndarray, literals: np.ndarray, store: _LemmaStore, steps: np.ndarray, start: int) -> int:
    """Check the steps from position `start` on, and return the position reached. `state.step_id` is the last one read.

    `steps` ends with 0, and `store` has capacity for every lemma and variable that they can add.
    """
    state, work = store.state[0], 0
    while start < len(steps) and work < _MAX_LITERALS_PER_CALL and not state.is_refuted:
        state.step_id = lemma_id = steps[start]
        if start + 2 >= len(steps):
            raise ProofError("is truncated or out of order")
        lemma_end = _find_next_zero(steps, start + 1)
        if steps[start + 1] == DELETE:
            # Ignoring the deletion of an input clause is sound, because no rule depends on its absence.
            for deleted in steps[start + 2 : lemma_end]:
                index = _find_lemma(store, deleted)
                if index >= 0:
                    store.is_alive[index] = False
            start = lemma_end + 1
            continue
        if lemma_end + 1 == len(steps) or lemma_id <= state.last_id:
            raise ProofError("is truncated or out of order")
        end = _find_next_zero(steps, lemma_end + 1)
        lemma, hints = steps[start + 1 : lemma_end], steps[lemma_end + 1 : end]
        if len(lemma) and abs(lemma[0]) == state.variables + 1:
            state.variables, state.definition_start = state.variables + 1, lemma_id
        literal_end = store.offsets[state.count]
        for literal in lemma:
            if not -state.variables <= literal <= state.variables:
                raise ProofError("has an unknown variable")
            store.falsified_by[literal], store.literals[literal_end], literal_end = lemma_id, literal, literal_end + 1
        if len(hints) and hints[0] > 0:
            work += _check_propagation(offsets, literals, store, hints, lemma_id)
        else:
            work += _check_definition(store, lemma, lemma_id)
        store.ids[state.count], store.offsets[state.count + 1] = lemma_id, literal_end
        state.count, state.last_id, state.is_refuted = state.count + 1, lemma_id, len(lemma) == 0
        start = end + 1
    return start


@inline_kernel
def _check_propagation(
    offsets: np.ndarray, literals: np.ndarray, store: _LemmaStore, hints: np.ndarray, lemma_id: int
) -> int:
    """Check that `hints` lead to a conflict, and return the number of literals read."""
    work = 0
    for hint in hints:
        if 0 < hint < len(offsets):
            clause = literals[offsets[hint - 1] : offsets[hint]]
        else:
            index = _find_lemma(store, hint)
            if index < 0:
                raise ProofError("has a hint that is unknown or deleted")
            clause = store.literals[store.offsets[index] : store.offsets[index + 1]]
        unassigned_count, unit, work = 0, 0, work + len(clause)
        for literal in clause:
            is_unassigned = store.falsified_by[literal] != lemma_id
            unassigned_count, unit = unassigned_count + is_unassigned, literal if is_unassigned else unit
        if unassigned_count != 1:
            break
        store.falsified_by[-unit] = lemma_id
    if unassigned_count:
        raise ProofError("does not follow from its hints")
    return work


@inline_kernel
def _check_definition(store: _LemmaStore, lemma: np.ndarray, lemma_id: int) -> int:
    """Return the number of literals read. Only lemmas from `definition_start` on contain the newest variable."""
    state, work = store.state[0], 0
    if not len(lemma) or not state.definition_start or abs(lemma[0]) != state.variables:
        raise ProofError("has no hints, and does not define a new variable")
    index = state.count - 1
    while index >= 0 and store.ids[index] >= state.definition_start:
        is_resolvable = is_tautology = False
        for literal in store.literals[store.offsets[index] : store.offsets[index + 1]]:
            is_resolvable |= literal == -lemma[0]
            is_tautology |= abs(literal) != state.variables and store.falsified_by[-literal] == lemma_id
            work += 1
        if store.is_alive[index] and is_resolvable and not is_tautology:
            raise ProofError("has no hints, and does not define a new variable")
        index -= 1
    return work


@inline_kernel
def _find_lemma(store: _LemmaStore, lemma_id: int) -> int:
    """Return the index of an undeleted lemma, or -1. Try the index for consecutive ids before bisecting."""
    state = store.state[0]
    if not 0 < lemma_id <= state.last_id:
        return -1
    index = max(0, state.count - 1 - (state.last_id - lemma_id))
    if index < state.count and store.ids[index] != lemma_id:
        index += np.searchsorted(store.ids[index : state.count], lemma_id)
    return index if index < state.count and store.ids[index] == lemma_id and store.is_alive[index] else -1


@inline_kernel
def _find_next_zero(steps: np.ndarray, position: int) -> int:
    while steps[np.uint64(position)]:
        position += 1
    return position
