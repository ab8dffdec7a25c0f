"""The `sat` prover: CaDiCaL's LRAT proof, with the clause ids of the gap formula."""

from collections.abc import Iterable

import numpy as np

from fibad_solver.certification.checker.claim import CounterexampleError
from fibad_solver.certification.checker.proof import DELETE, GapFormula, StepChunks
from fibad_solver.certification.proof_text import iter_proof_chunks
from fibad_solver.runtime.budget import Budget
from fibad_solver.sat.solvers.sat import prove_or_satisfy

_BYTES_PER_CLAUSE, _BYTES_PER_LITERAL = 120, 8
"""Estimated memory of CaDiCaL, including its watches and the copy that garbage collection makes."""


def prove_by_sat(formula: GapFormula, budget: Budget) -> StepChunks:
    byte_count = _BYTES_PER_CLAUSE * formula.clause_count + _BYTES_PER_LITERAL * len(formula.literals)
    budget.check_memory(byte_count, "the SAT solver's clauses")
    for outcome in prove_or_satisfy(formula.offsets, formula.literals, budget):
        if isinstance(outcome, list):
            raise CounterexampleError(formula.decode_model(np.array(outcome, np.int64)))
        yield from (
            [None] if outcome is None else _renumber_ids(iter_proof_chunks(outcome, budget), formula.clause_count)
        )


def _renumber_ids(chunks: Iterable[np.ndarray], clause_count: int) -> StepChunks:
    """Give the input clauses the ids from 1 to `clause_count`, and add `clause_count` to the id of each lemma.

    CaDiCaL numbers clauses as they arrive, so the lemmas that it derives during loading interleave with the input.
    """
    interleaved_ids = np.zeros(0, np.int64)
    for steps in chunks:
        is_deletion_id = np.roll(steps == DELETE, -1)  # such an id is 0 before the first lemma
        is_list_end = ((steps == 0) & ~is_deletion_id) | (steps == DELETE)
        is_in_second_list = (np.cumsum(is_list_end) - is_list_end) % 2 == 1
        is_line_start = np.roll(is_list_end, 1) & ~is_in_second_list
        lemma_ids = np.append(interleaved_ids, steps[is_line_start & ~is_deletion_id])
        interleaved_ids = lemma_ids[lemma_ids - np.arange(len(lemma_ids)) <= clause_count]
        is_id = is_line_start | (is_in_second_list & ~is_list_end)
        ids = steps[is_id]
        input_ids = ids - np.searchsorted(interleaved_ids, ids)
        is_input = (input_ids > 0) & (input_ids <= clause_count) & ~np.isin(ids, interleaved_ids)
        steps[is_id] = np.where(is_input, input_ids, ids + clause_count)
        yield steps
