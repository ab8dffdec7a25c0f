"""`minimum_transversal` and `fibad minimum`."""

import itertools
from decimal import Decimal

import pytest
from hypothesis import given, settings

import fibad_solver as fs
from tests import oracles
from tests.dualization.min_cost.problems import compute_costs, compute_min_cost, generate_problem, small_problems
from tests.support import DATA, read_answer_key, run_fibad, write_lines

HARD_INSTANCE = "random:n=300,m=1500,size=4,seed=1"


@settings(max_examples=150)
@given(small_problems())
def test_matches_brute_force(problem):
    edges, options = problem
    edge_weights = options["edge_weights"] or [1] * len(edges)

    def is_feasible(members):
        missed = sum(weight for edge, weight in zip(edges, edge_weights, strict=True) if not members & edge)
        return missed <= options["delta"] and options["required"] <= members and not options["forbidden"] & members

    feasible_sets = list(filter(is_feasible, oracles.list_subsets(oracles.get_universe(edges))))
    if not feasible_sets:
        with pytest.raises(fs.InputError, match="There is no transversal"):
            fs.minimum_transversal(edges, **options)
        return
    minimum = fs.minimum_transversal(edges, **options)
    assert minimum.optimal and minimum.members in oracles.select_minimal(feasible_sets)
    assert [minimum.cost] == [minimum.lower_bound] == compute_costs([minimum.members], options["weights"])
    assert minimum.cost == min(compute_costs(feasible_sets, options["weights"]))


def test_cost_is_sum_over_components():
    edges, weights, total = [], {}, 0
    for seed in range(15):
        component, options = generate_problem(seed)
        edges += [{100 * seed + item for item in edge} for edge in component]
        weights |= {100 * seed + item: options["weights"][item] for item in component.drop_unused_labels().labels}
        total += compute_min_cost(component, options["weights"])
    assert fs.minimum_transversal(edges, weights).cost == total


def test_delta_over_many_components():
    edges = [{start + offset, start + (offset + 1) % 3} for start in range(0, 300, 3) for offset in range(3)]
    assert fs.minimum_transversal(edges, delta=7).cost == 2 * 100 - 7


def test_reductions_solve_long_path():
    assert fs.minimum_transversal(fs.generate("path:n=100001")).cost == 50_000


@pytest.mark.parametrize("row", read_answer_key("optimum.tsv"), ids=lambda row: row["hypergraph"])
def test_published_optima(row):
    weights = ["--weights", DATA / "optimum" / row["weights"]] if row["weights"] else []
    result = run_fibad("minimum", DATA / "optimum" / row["hypergraph"], *weights)
    assert result.exit_code == 0 and f"cost {row['optimum']}, optimal" in result.stderr
    assert all(
        set(map(int, result.stdout.split())) & edge for edge in fs.read_sets(DATA / "optimum" / row["hypergraph"])
    )


def test_vertex_cover_with_many_cliques():
    minimum = fs.minimum_transversal(fs.read_sets(DATA / "optimum" / "pace005.hgr"), time_limit=60)
    assert (minimum.cost, minimum.optimal) == (2282, True)


def test_decimal_weights_are_summed_exactly():
    minimum = fs.minimum_transversal([{"a", "c"}, {"b", "c"}], {"a": 0.1, "b": Decimal("0.2"), "c": 0.30001})
    assert (minimum.members, minimum.cost, minimum.lower_bound) == ({"a", "b"}, 0.3, 0.3)


def test_time_limit_returns_incumbent_and_progress_reports_bounds():
    edges, stages = fs.generate(HARD_INSTANCE), []
    with fs.watching(lambda stage, count: stages.append(stage)):
        minimum = fs.minimum_transversal(edges, time_limit=0.3)
    assert not minimum.optimal and minimum.lower_bound < minimum.cost == len(minimum.members)
    assert all(minimum.members & edge for edge in edges)
    assert f"best cost {minimum.cost}, lower bound {minimum.lower_bound}" in stages[-1]
    assert "possibly not optimal" in repr(minimum)


def test_expired_time_limit_returns_transversal():
    edges = fs.generate(HARD_INSTANCE)
    minimum = fs.minimum_transversal(edges, time_limit=1e-9)
    assert not minimum.optimal and all(minimum.members & edge for edge in edges)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fs.minimum_transversal(([index] for index in itertools.count()), None, 0, 0.05),
        lambda: fs.minimum_transversal([itertools.repeat(1)], time_limit=0.05),
        lambda: fs.minimum_transversal([[1]], required=itertools.repeat(1), memory_limit="1MB"),
        lambda: fs.minimum_transversal([[1]], edge_weights=itertools.repeat(1), memory_limit="1MB"),
    ],
)
def test_limits_apply_to_infinite_arguments(call):
    with pytest.raises(fs.LimitError):
        call()


def test_command_prints_incumbent_at_time_limit(tmp_path):
    path = write_lines(tmp_path / "edges.txt", fs.generate(HARD_INSTANCE))
    result = run_fibad("minimum", path, "--time-limit", 0.2)
    assert result.exit_code == 3 and "possibly not optimal; the lower bound is" in result.stderr
    assert all(set(map(int, result.stdout.split())) & edge for edge in fs.read_sets(path))
    assert run_fibad("minimum", path, "--time-limit", 0.1, "-o", tmp_path / "best.json").exit_code == 3
    assert not fs.load(tmp_path / "best.json").complete


def test_command_with_all_options(tmp_path):
    edges = write_lines(tmp_path / "edges.txt", ["ab", "bc", "cd", "e"])
    weights_path, edge_weights_path = (
        write_lines(tmp_path / "w", [["c", 2.5], ["d", 3]]),
        write_lines(tmp_path / "e", "3332"),
    )
    flags = (
        "--weights",
        weights_path,
        "--edge-weights",
        edge_weights_path,
        "--delta",
        2,
        "--require",
        "a",
        "--forbid",
        "b",
    )
    result = run_fibad("minimum", edges, *flags)
    assert (result.exit_code, result.stdout) == (0, "a c\n") and "2 items at cost 3.5, optimal." in result.stderr
    result = run_fibad("minimum", edges, "--forbid", "e")
    assert result.exit_code == 2 and "every item of edge 4 is forbidden" in result.stderr


@pytest.mark.parametrize("seed", range(4))
def test_wcnf_has_same_minimum_cost(seed):
    from pysat.examples.rc2 import RC2
    from pysat.formula import WCNF

    edges, options = generate_problem(seed, vertex_count=12)
    with RC2(WCNF(from_string=fs.encode(edges, **options).text)) as solver:
        assert solver.compute() and solver.cost == fs.minimum_transversal(edges, **options).cost


def test_dimacs_has_show_line_only_with_auxiliary_variables():
    assert "c p show 1 2 3 0\n" in fs.encode([{1, 2, 3}], backend="sat:encoding=critical").text
    assert "show" not in fs.encode([{1, 2, 3}], backend="sat:encoding=cover").text
