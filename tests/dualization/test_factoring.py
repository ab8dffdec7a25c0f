import itertools

from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization import factoring
from fibad_solver.dualization.incidence import build_incidence
from tests import oracles

FACTOR = st.lists(st.frozensets(st.integers(0, 2)), min_size=1, max_size=4)


def list_forbidden_sets(edges):
    problem = fs.make_problem(edges)
    parts = factoring.split_factors(fs.Part(), build_incidence(problem, fs.Budget()), min_edge_count=1)
    return [{problem.edges.labels[vertex] for vertex in part.forbidden} for part in parts]


@given(st.lists(FACTOR, min_size=2, max_size=3), st.integers(0, 1))
def test_each_transversal_is_in_exactly_one_subproblem(factors, dropped):
    shifted = [[{3 * index + vertex for vertex in edge} for edge in family] for index, family in enumerate(factors)]
    edges = [set().union(*choice) for choice in itertools.product(*shifted)][dropped:]
    forbidden_sets = list_forbidden_sets(edges)
    assert all(
        sum(map(transversal.isdisjoint, forbidden_sets)) == 1 for transversal in oracles.find_transversals(edges)
    )


def test_product_is_split_but_pairwise_independent_family_is_not():
    assert sorted(map(sorted, list_forbidden_sets(itertools.product("ab", "cd")))) == [["a", "b"], ["c", "d"]]
    assert list_forbidden_sets(oracles.parse_sets("ace adf bcf bde")) == [set()]
