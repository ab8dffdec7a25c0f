import itertools
import time
import types

import pytest

from fibad_solver.comparison import isolation
from fibad_solver.runtime import budget


@pytest.fixture
def in_process(monkeypatch):
    """Run each job in the test's process, which saves the start of a subprocess."""

    def run_job(_server, limits, warm_up, job):
        warm_up(budget.Budget())
        return isolation.measure_job(job, limits)

    monkeypatch.setattr(isolation, "submit_job", run_job)


@pytest.fixture
def counting_clock(monkeypatch):
    """Advance the budgets' clock by 1 ms per reading, so that a time limit bounds the work deterministically."""
    ticks = itertools.count()
    clock = types.SimpleNamespace(**vars(time) | {"monotonic": lambda: next(ticks) / 1000})
    monkeypatch.setattr(budget, "time", clock)
