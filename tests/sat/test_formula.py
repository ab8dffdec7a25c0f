import numpy as np
import pytest

import fibad_solver as fs

LITERAL_USES = [
    lambda formula, literal: formula.add([1, literal]),
    lambda formula, literal: formula.extend([[1], (2, literal)]),
    lambda formula, literal: formula.extend([[1], [2, literal]]),
    lambda formula, literal: formula.add_at_most([1, literal], 1),
    lambda formula, literal: formula.add_at_most([1, 2], 1, only_if=literal),
    lambda formula, literal: formula.prefer(1, literal),
    lambda formula, literal: formula.prioritize(literal, 2),
]


@pytest.mark.parametrize("use", LITERAL_USES)
def test_undeclared_variable_raises(use):
    formula = fs.Formula(2)
    for literal, message in [(3, "3 was never declared"), (-3, "3 was never declared"), (0, "0 is not a literal")]:
        with pytest.raises(fs.InputError, match=message):
            use(formula, literal)
    with pytest.raises(TypeError, match="float"):
        use(formula, 1.5)
    assert (formula.clauses, formula.at_most, formula.phases, formula.activities) == ([], [], [], {})
    use(formula, formula.new_variable())
    assert formula.clauses or formula.at_most or formula.phases or formula.activities


def test_extend_copies_each_clause():
    def iter_prefixes():
        clause = []
        for variable in (1, 2):
            clause.append(variable)
            yield clause

    formula = fs.Formula(2)
    formula.extend(iter_prefixes())
    formula.extend((-literal for literal in clause) for clause in [[1, 2]])
    assert formula.clauses == [[1], [1, 2], [-1, -2]]


def test_numpy_integers_are_converted():
    formula = fs.Formula(2)
    formula.add(np.array([1, -2]))
    formula.extend(clause for clause in [[1, 2], [np.int64(1)]])
    assert formula.clauses == [[1, -2], [1, 2], [1]] and formula.literal_count == 5
    assert {type(literal) for clause in formula.clauses for literal in clause} == {int}


@pytest.mark.parametrize("weights", [[1], [1, -1]])
def test_invalid_weights_raise(weights):
    with pytest.raises(fs.InputError, match="one integer >= 0 for each"):
        fs.Formula(2).add_at_most([1, 2], 1, weights=weights)
