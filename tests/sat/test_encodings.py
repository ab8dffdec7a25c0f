import pytest
from pysat.formula import CNF, CNFPlus
from pysat.solvers import Solver

import fibad_solver as fs
from fibad_solver.sat import formula as formula_module
from fibad_solver.sat.encodings.protocol import ENCODINGS
from tests import oracles
from tests.support import ROOT, TABLE_1, run_fibad

WORKBENCH = ROOT / "encodings"
EXAMPLE = f"{WORKBENCH / 'example.py'}:Pairwise"


@pytest.mark.parametrize("backend", ["sat", "cp-sat"])
@pytest.mark.parametrize("encoding", [EXAMPLE, "tests.sat.faulty_encodings:ClausePerEdge"])
def test_user_encoding_loads_from_file_or_module(backend, encoding):
    assert set(fs.transversals(TABLE_1, backend=f"{backend}:encoding={encoding}")) == oracles.find_transversals(TABLE_1)


def test_model_that_is_not_a_transversal_raises():
    with pytest.raises(fs.SolverError, match="not a transversal"):
        fs.transversals([[vertex] for vertex in range(6)], backend="sat:encoding=tests.sat.faulty_encodings:DropsEdges")


@pytest.mark.parametrize(
    ("source", "message"),
    [(None, "No such file"), ("x = (", "SyntaxError"), ("x = 1", "defines no Mine"), ("class Mine: pass", "subclass")],
)
def test_invalid_encoding_file_raises(tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(fs.InputError, match=message):
        fs.transversals(TABLE_1, backend=f"sat:encoding={tmp_path / 'mine.py'}:Mine")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_workbench_dimacs_is_current(encoding):
    result = run_fibad("encode", WORKBENCH / "table1.txt", "--backend", f"sat:encoding={encoding}")
    assert result.stdout == (WORKBENCH / f"{encoding}.cnf").read_text()
    assert "variables" in result.stderr


def test_critical_dimacs_models_are_the_minimal_transversals():
    encoded = fs.encode(TABLE_1, backend="sat:encoding=critical")
    with Solver(bootstrap_with=CNF(from_string=encoded.text)) as solver:
        models = {
            subset
            for subset in oracles.list_subsets(encoded.labels)
            if solver.solve(
                [variable if label in subset else -variable for variable, label in enumerate(encoded.labels, 1)]
            )
        }
    assert models == oracles.find_transversals(TABLE_1)


def test_native_bounds_are_written_as_cnf_plus_and_cp_sat_names_its_variables():
    native = fs.encode(TABLE_1, delta=1, backend="sat:cardinality=native,solver=minicard")
    assert CNFPlus(from_string=native.text).atmosts == [[[9, 10, 11, 12, 13, 14], 1]]
    assert 'name: "H"' in fs.encode(TABLE_1, backend="cp-sat").text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_formulas_are_linear_in_the_input(encoding):
    def compute_literal_ratio(size):
        edges = [set(range(size)) - {vertex} for vertex in range(size)]
        return fs.encode(edges, backend=f"sat:encoding={encoding}").formula.literal_count / size**2

    assert compute_literal_ratio(80) < 1.2 * compute_literal_ratio(20)


def test_formula_above_max_literals_raises(monkeypatch):
    monkeypatch.setattr(formula_module, "MAX_LITERALS", 20)
    with pytest.raises(fs.InputError, match="over 20 literals"):
        fs.encode(TABLE_1)


def test_example_encoding_passes_check():
    assert fs.check_encoding(EXAMPLE, trials=8) is None


def test_zdd_formula_size_follows_diagram_size():
    small, large = (fs.encode(fs.generate(f"dual-matching:n={n}"), backend="sat:encoding=zdd") for n in (10, 20))
    assert large.formula.literal_count < 3 * small.formula.literal_count


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_is_documented(encoding):
    assert (WORKBENCH / f"{encoding}.md").exists() and f"({encoding}.md)" in (WORKBENCH / "README.md").read_text()
