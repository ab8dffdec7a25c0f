import threading

import pytest

import fibad_solver as fs
from fibad_solver.runtime.budget import Budget
from fibad_solver.sat.solvers.enumeration import SolverThread
from fibad_solver.sat.solvers.sat import SatLoop, SatTuning


def test_job_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        SolverThread(Budget()).run(lambda: 1 / 0, interrupt=lambda: None)


@pytest.mark.parametrize("solver", ["glucose3", "glucose42", "gluecard4"])
def test_uninterruptible_solver_is_abandoned_and_not_freed(solver, monkeypatch):
    release, ended, outcomes = threading.Event(), threading.Event(), []

    def solve_uninterruptibly(loop, assumptions):
        release.wait(30)
        outcomes.append(loop._solver.solve(assumptions))
        ended.set()

    backend = f"sat:solver={solver}"
    fs.transversals([{1, 2}], backend=backend)  # compiles the kernels
    monkeypatch.setattr(SatLoop, "_solve_slice", solve_uninterruptibly)
    with pytest.raises(fs.TimeLimitError):
        fs.transversals([{1, 2}], backend=backend, time_limit=0.3)
    assert not ended.is_set()
    release.set()
    assert ended.wait(30) and outcomes[0] is not None


@pytest.mark.parametrize("delta", [0, 1])
@pytest.mark.parametrize("inline_conflicts", [1, 2])
def test_hard_models_move_to_the_solver_thread(inline_conflicts, delta, monkeypatch):
    monkeypatch.setattr("fibad_solver.sat.solvers.sat.TUNING", SatTuning(inline_conflicts=inline_conflicts))
    jobs, submit = [], SolverThread.submit
    monkeypatch.setattr(SolverThread, "submit", lambda thread, job: jobs.append(job) or submit(thread, job))
    edges = fs.generate("random:n=16,m=40,size=4,seed=1")
    assert fs.transversals(edges, delta=delta, backend="sat") == fs.transversals(edges, delta=delta, backend="mmcs")
    assert jobs
