import itertools
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pysat.solvers import Solver

import fibad_solver as fs
from fibad_solver.sat.solvers.cardinality import Cardinality, convert_to_cnf

WEIGHTS = st.lists(st.integers(1, 40), max_size=7) | st.builds(
    lambda weight, count: [weight] * count, st.integers(1, 3), st.integers(0, 7)
)


@pytest.mark.parametrize("cardinality", get_args(Cardinality))
@settings(max_examples=150)
@given(WEIGHTS, st.floats(-0.1, 1), st.booleans())
def test_clauses_allow_exactly_the_sums_within_the_bound(cardinality, weights, fraction, is_conditional):
    bound, condition = round(fraction * sum(weights)), len(weights) + 1
    formula = fs.Formula(condition)
    formula.add_at_most(range(1, condition), bound, weights=weights, only_if=condition if is_conditional else None)
    cnf = convert_to_cnf(formula, cardinality, fs.Budget())
    with Solver(name="minicard", bootstrap_with=None) as solver:
        solver.append_formula(cnf.clauses)
        for constraint in cnf.at_most:
            solver.add_atmost(constraint.literals, constraint.bound)
        for *values, applies in itertools.product((0, 1), repeat=condition):
            assumptions = [variable if value else -variable for variable, value in enumerate([*values, applies], 1)]
            is_within_bound = sum(itertools.compress(weights, values)) <= bound
            assert solver.solve(assumptions) == (is_within_bound or (is_conditional and not applies))
