from dataclasses import replace

import pytest

from fibad_solver.hiding import penalty_search


@pytest.fixture
def short_search(monkeypatch):
    """Shorten the annealing, for tests that do not depend on the loss."""
    monkeypatch.setattr(penalty_search, "TUNING", replace(penalty_search.TUNING, initial_steps=10**6, max_sweeps=12))
