"""Selecting provers by name, and running them as a portfolio."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from fibad_solver.certification.checker.checks import ProofChunks
from fibad_solver.certification.checker.proof import GapFormula, StepChunks
from fibad_solver.certification.provers.diagram import prove_by_diagram
from fibad_solver.certification.provers.sat import prove_by_sat
from fibad_solver.certification.provers.search import CLAUSES_USED, prove_by_search
from fibad_solver.kernels.numba_internals import track_kernel_loading
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import UnsupportedError
from fibad_solver.runtime.portfolio import Strategy, run_portfolio


@dataclass(frozen=True)
class PortfolioTuning:
    initial_chunks: int = 20
    """Number of chunks for which the first prover runs alone, regardless of its progress."""
    clauses_per_chunk: int = 400
    """The first prover keeps running alone while its proof cites, on average, this many blocking clauses per
    chunk for the first time. A search that finishes quickly cites over 1,000, and one that does not about 100."""


TUNING = PortfolioTuning()
PROVERS = {"search": prove_by_search, "diagram": prove_by_diagram, "sat": prove_by_sat}


def select_provers(formula: GapFormula, name: str | None) -> list[Callable[[GapFormula, Budget], StepChunks]]:
    """Return the prover `name`, or by default all provers that support `formula`.

    If `formula` has an empty clause, `name` is ignored, and the only prover is `_prove_by_empty_clause`.
    """
    if not np.diff(formula.offsets).all():
        return [_prove_by_empty_clause]
    supported = {key: prover for key, prover in PROVERS.items() if key != "diagram" or formula.max_size is None}
    if name is not None and name not in supported:
        raise UnsupportedError(f"The prover {name} does not support max_size. Choose {' or '.join(supported)}.")
    return [supported[name]] if name else list(supported.values())


def run_provers(name: str | None, formula: GapFormula, budget: Budget) -> ProofChunks:
    """Yield each prover's index with its chunks. All get equal time, unless the first is making progress.

    The first prover has the full memory limit. Each other one has that limit divided by the number of provers, and is
    dropped if it exceeds it.
    """
    provers = select_provers(formula, name)
    with budget.activate():
        fallback_budget = Budget(threads=budget.threads, memory_limit=max(1, budget.memory_limit // len(provers)))
    strategies = [
        Strategy(prover(formula, fallback_budget if index else budget)) for index, prover in enumerate(provers)
    ]
    first, first_chunk_count, start_time = strategies[0], 0, time.perf_counter()

    def measure_slice(_steps: object) -> float:
        """Return the time not yet charged to a prover. It includes checking, and excludes kernel compilation."""
        charged_seconds = sum(strategy.virtual_time for strategy in strategies)
        return time.perf_counter() - start_time - loads.seconds - charged_seconds

    with track_kernel_loading() as loads, closing(run_portfolio(list(strategies), measure_slice)) as slices:
        for strategy, steps in slices:
            first_chunk_count += strategy is first
            priority_chunks = TUNING.initial_chunks + budget.statistics[CLAUSES_USED] / TUNING.clauses_per_chunk
            # With an `expected_work` of -inf, the scheduler always selects `first`.
            first.expected_work = -np.inf if first_chunk_count < priority_chunks else 0.0
            budget.check()
            if isinstance(steps, np.ndarray):
                yield strategies.index(strategy), steps


def _prove_by_empty_clause(formula: GapFormula, budget: Budget) -> StepChunks:
    """Yield one LRAT step: a new clause id, no literals, and the id of the formula's empty clause as the only hint."""
    yield np.array([formula.clause_count + 1, 0, np.diff(formula.offsets).argmin() + 1, 0])
