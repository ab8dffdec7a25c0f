"""Behaviour when OR-Tools cannot be imported, as after importing highspy 1.15."""

import ast
import sys

import ortools.sat.python
import pytest

import fibad_solver as fs
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import DependencyError
from fibad_solver.sat.solvers.cp_sat import find_min_cost_model, import_cp_model
from tests.support import ROOT

EDGES = [{1, 2}, {2, 3}]


@pytest.fixture
def broken_ortools(monkeypatch):
    monkeypatch.delattr(ortools.sat.python, "cp_model", raising=False)
    monkeypatch.setitem(sys.modules, "ortools.sat.python.cp_model", None)


@pytest.mark.parametrize(
    "use_cp_sat",
    [
        import_cp_model,
        lambda: find_min_cost_model(fs.Formula(1), {1: 1}, 1, 1.0, Budget()),
        lambda: fs.transversals(EDGES, backend="cp-sat"),
        lambda: fs.transversals(EDGES, backend="cp-sat:random_seed=3"),
        lambda: fs.encode(EDGES, backend="cp-sat"),
    ],
)
def test_cp_sat_raises_dependency_error(broken_ortools, use_cp_sat):
    with pytest.raises(DependencyError, match="upgrade highspy"):
        use_cp_sat()


def test_sat_backend_does_not_need_ortools(broken_ortools):
    assert fs.transversals(EDGES, backend="sat").to_lists() == [[2], [1, 3]]


def test_no_module_imports_ortools_at_top_level():
    paths = list((ROOT / "fibad_solver" / "sat" / "solvers").glob("*.py"))  # only these may import it at all
    statements = [statement for path in paths for statement in ast.parse(path.read_text("utf-8")).body]
    imports = [ast.unparse(statement) for statement in statements if isinstance(statement, ast.Import | ast.ImportFrom)]
    assert imports and not [line for line in imports if "ortools" in line]
