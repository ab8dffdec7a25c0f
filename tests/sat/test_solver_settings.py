import itertools
import shutil
import sys
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.solver.backend import Sat
from fibad_solver.dualization.registry import make_backend
from fibad_solver.runtime.specs import format_spec
from fibad_solver.sat.encodings.cover import Cover
from fibad_solver.sat.encodings.critical import Critical
from fibad_solver.sat.solvers.sat import SolverName
from tests.support import set_families

CYCLE = fs.generate("cycle:n=12")

BRUTE_FORCE_SOLVER = """
import itertools, sys
if len(sys.argv) > 2 and sys.argv[1] != "--depth=2":
    sys.exit(f"invalid option {sys.argv[1]}")
header, *clauses = [line.split() for line in open(sys.argv[-1])]
for signs in itertools.product(("", "-"), repeat=int(header[2])):
    model = [f"{sign}{variable}" for variable, sign in enumerate(signs, 1)]
    if all(set(model) & set(clause) for clause in clauses):
        print("c a comment\\ns SATISFIABLE\\nv", *model[:1], "\\nv", *model[1:], 0)
        sys.exit(10)
print("s UNSATISFIABLE")
"""


def write_program(tmp_path, source):
    if sys.platform == "win32":
        pytest.skip("Windows cannot execute a script directly")
    file = tmp_path / "solver"
    file.write_text(f"#!{sys.executable} -S\n{source}")
    file.chmod(0o755)
    return file


def list_in_search_order(backend, edges=CYCLE):
    return list(fs.iter_transversals(edges, backend=backend))


def collect_statistics(backend, edges):
    budget = fs.Budget()
    driver.collect_transversals(fs.make_problem(edges), make_backend(backend), budget)
    return budget.statistics


@pytest.mark.parametrize("backend", ["sat", "sat:solver=cadical195", "sat:solver=glucose42", "cp-sat"])
def test_seed_changes_search_order_deterministically_but_not_result(backend):
    runs = [list_in_search_order(f"{backend}{',' if ':' in backend else ':'}seed={seed}") for seed in (0, 0, 1, 2, 3)]
    assert runs[0] == runs[1] and any(run != runs[0] for run in runs[2:])
    assert all(sorted(map(sorted, run)) == sorted(fs.transversals(CYCLE).to_lists()) for run in runs)


@pytest.mark.parametrize(
    ("base_spec", "option"),
    [
        ("sat:solver=cadical195", "reverse=1"),
        ("sat:solver=glucose42", "rnd-init-act=false,rnd-freq=0.9"),
        ("cp-sat:split=false", "initial_polarity=POLARITY_TRUE"),
    ],
)
def test_option_is_passed_to_solver(base_spec, option):
    before, after = list_in_search_order(base_spec), list_in_search_order(f"{base_spec},{option}")
    assert before != after and set(before) == set(after)
    assert format_spec(make_backend(f"{base_spec},{option}")) == f"{base_spec},{option}"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("sat:solver=cadical195,chrnoo=0", "no such option. Did you mean 'chrono'"),
        ("sat:solver=cadical153,otfs=0", "cadical153 has no such option"),
        ("sat:solver=cadical195,chrono=x", "must be an integer"),
        ("sat:solver=cadical195,chrono=99999999999999999999", "must be from"),
        ("sat:splt=off", "Did you mean 'split'"),
        ("sat:seed=-1", "seed must be an integer >= 0"),
        ("sat:solver=no-such-solver", "no solver or program"),
        ("cp-sat:linearisation_level=2", "Did you mean 'linearization_level'"),
        ("cp-sat:search_branching=FIXED", "Choose from: AUTOMATIC_SEARCH"),
        ("cp-sat:max_time_in_seconds=1", "cannot be set"),
        ("cp-sat:num_workers=8", "cannot be set"),
    ],
)
def test_invalid_option_raises(spec, message):
    with pytest.raises(fs.InputError, match=message):
        fs.transversals(CYCLE, backend=spec)


@pytest.mark.parametrize("backend", ["sat", "cp-sat"])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_hints_determine_first_solution(backend, first):
    class Hinted(Critical):
        def encode(self, problem, formula):
            super().encode(problem, formula)
            formula.prefer(1, 2, 3)
            formula.prioritize(first + 1, 10)

    transversals = list_in_search_order(type(make_backend(backend))(encoding=Hinted()), [{0, 1, 2}])
    assert transversals[0] == {first} and len(transversals) == 3


def test_models_are_shrunk_with_true_phases():
    class TruePhases(Cover):
        def encode(self, problem, formula):
            super().encode(problem, formula)
            formula.prefer(*range(1, problem.vertex_count + 1))

    assert collect_statistics(Sat(encoding=TruePhases()), CYCLE)["models"] == len(fs.transversals(CYCLE))


def test_encoding_settings_are_passed_and_errors_report_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from fibad_solver.sat.encodings.cover import Cover\n"
        "class Repeated(Cover):\n"
        "    def __init__(self, times=1, divisor=1):\n"
        "        self.times, self.divisor = times, divisor\n"
        "    def encode(self, problem, formula):\n"
        "        for _ in range(self.times // self.divisor):\n"
        "            super().encode(problem, formula)\n"
    )
    spec = f"sat:encoding={tmp_path / 'mine.py'}:Repeated,encoding.times=3"
    assert collect_statistics(spec, CYCLE)["clauses"] == 3 * len(CYCLE)
    with pytest.raises(fs.SolverError, match=r"mine\.py, line 6: ZeroDivisionError"):
        fs.transversals(CYCLE, backend=f"{spec},encoding.divisor=0")


def test_external_program_as_solver(tmp_path):
    edges, spec = [{1, 2}, {2, 3}, {3, 4}], f"sat:solver={write_program(tmp_path, BRUTE_FORCE_SOLVER)}"
    assert fs.transversals(edges, backend=f"{spec},depth=2") == fs.transversals(edges)
    with pytest.raises(fs.InputError, match="invalid option --dpeth=2"):
        fs.transversals(edges, backend=f"{spec},dpeth=2")
    with pytest.raises(fs.UnsupportedError):
        fs.transversals(edges, backend=spec, order="smallest")


def test_invalid_model_from_program_raises(tmp_path):
    with pytest.raises(fs.SolverError, match="not a model"):
        fs.transversals(
            [{1}], backend=f"""sat:solver={write_program(tmp_path, "print('s SATISFIABLE'); print('v 1 0')")}"""
        )


@pytest.mark.parametrize("name", ["kissat", "cadical"])
@pytest.mark.parametrize("delta", [0, 1])
def test_competition_solver_matches_default_backend(name, delta):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on PATH")
    edges = fs.generate("cycle:n=7")
    assert fs.transversals(edges, backend=f"sat:solver={name}", delta=delta) == fs.transversals(edges, delta=delta)


@pytest.mark.parametrize("backend", ["sat", "sat:encoding=critical,split=1", "sat:part_size=3", "cp-sat", "mtminer"])
@settings(max_examples=30)
@given(set_families(), st.integers(1, 3), st.data())
def test_delta_free_sets_with_edge_weights(backend, edges, delta, data):
    weights = data.draw(st.lists(st.integers(1, 3), min_size=len(edges), max_size=len(edges)))
    vertices = sorted(set().union(*edges))

    def compute_missed_weight(selected):
        return sum(weight for edge, weight in zip(edges, weights, strict=True) if selected.isdisjoint(edge))

    subsets = (
        frozenset(subset) for size in range(len(vertices) + 1) for subset in itertools.combinations(vertices, size)
    )
    expected = [
        subset
        for subset in subsets
        if compute_missed_weight(subset) <= delta
        and all(compute_missed_weight(subset - {v}) - compute_missed_weight(subset) > delta for v in subset)
    ]
    assert (
        list(fs.transversals(edges, backend=backend, delta=delta, variant="delta-free", edge_weights=weights))
        == expected
    )


@pytest.mark.parametrize("solver", typing.get_args(SolverName))
def test_solver_enumerates_thousands_of_models(solver):
    """Solvers simplify their learnt clauses only after thousands of conflicts, which small cases never reach."""
    edges = fs.generate("random:n=20,m=50,size=5,seed=1")
    expected = fs.transversals(edges, backend="mmcs")
    assert fs.transversals(edges, backend=f"sat:solver={solver},split=off") == expected and len(expected) > 2000
