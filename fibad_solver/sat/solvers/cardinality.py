"""CNF encodings of at-most constraints."""

import itertools
from collections import deque
from typing import Literal

from pysat.card import CardEnc, EncType, ITotalizer

from fibad_solver.runtime.budget import Budget
from fibad_solver.sat.formula import AtMost, Formula

Cardinality = Literal["seqcounter", "totalizer", "network", "native"]


def convert_to_cnf(formula: Formula, cardinality: Cardinality, budget: Budget) -> Formula:
    """Return the formula with clauses instead of at-most constraints.

    `native` keeps the constraints that a solver accepts directly: unconditional ones with equal weights.
    """
    if not formula.at_most:
        return formula
    cnf = Formula(formula.vertex_count, budget)
    cnf.variable_count, cnf.phases, cnf.activities = formula.variable_count, formula.phases, formula.activities
    cnf.extend(formula.clauses, checked=False)
    for constraint in formula.at_most:
        _add_constraint(cnf, constraint, cardinality)
    return cnf


def estimate_cnf_size(formula: Formula) -> int:
    """Estimate the number of literals of the formula if its at-most constraints become sequential counters."""
    return formula.literal_count + sum(
        _estimate_counter_size(len(constraint.literals), constraint.bound) for constraint in formula.at_most
    )


def _estimate_counter_size(input_count: int, bound: int) -> int:
    """Count literals: each cell of a sequential counter has one binary and one ternary clause."""
    return 5 * input_count * max(0, min(bound, input_count - bound))


def _add_constraint(formula: Formula, constraint: AtMost, cardinality: Cardinality) -> None:
    terms, bound = list(zip(constraint.literals, constraint.weights, strict=True)), constraint.bound
    clauses = [[-literal] for literal, weight in terms if weight > bound] if bound >= 0 else [[]]
    terms = [(literal, weight) for literal, weight in terms if weight <= bound]
    literals, distinct_weights = [literal for literal, _ in terms], {weight for _, weight in terms}
    if sum(weight for _, weight in terms) > max(0, bound):
        if len(distinct_weights) > 1:
            clauses += _encode_adders(formula, terms, bound)
        elif cardinality == "native" and constraint.only_if is None:
            formula.add_at_most(literals, bound // min(distinct_weights))
        else:
            clauses += _encode_counter(formula, literals, bound // min(distinct_weights), cardinality)
    if constraint.only_if is not None:
        clauses = [[*clause, -constraint.only_if] for clause in clauses]
    formula.extend(clauses, checked=False)


def _encode_counter(formula: Formula, literals: list[int], bound: int, cardinality: Cardinality) -> list[list[int]]:
    """Return clauses that allow at most `bound` true literals, where 0 < bound < len(literals)."""
    count = len(literals)
    if cardinality == "totalizer" and 2 * bound <= count:
        formula.reserve(6 * count * bound)
        with ITotalizer(literals, ubound=bound, top_id=formula.variable_count) as totalizer:
            formula.variable_count = max(formula.variable_count, totalizer.top_id)
            return [*totalizer.cnf.clauses, [-totalizer.rhs[bound]]]
    # Only the sequential counter stays linear when the bound is close to the number of literals.
    is_network = cardinality == "network" and count - bound > 2
    formula.reserve(4 * count * bound.bit_length() ** 2 if is_network else _estimate_counter_size(count, bound))
    encoding = EncType.cardnetwrk if is_network else EncType.seqcounter
    cnf = CardEnc.atmost(literals, bound, top_id=formula.variable_count, encoding=encoding)
    formula.variable_count = max(formula.variable_count, cnf.nv)
    return cnf.clauses


def _encode_adders(formula: Formula, terms: list[tuple[int, int]], bound: int) -> list[list[int]]:
    """Return clauses that add the weights of the true literals in binary, and compare the sum with `bound`.

    An adder's outputs are only implied by its inputs, not defined by them, which suffices for an upper bound.
    """
    # `columns[bit]` has the literals of value 2**bit. Each adder replaces 2 or 3 of them with one, and a carry.
    bit_count = sum(weight for _, weight in terms).bit_length()
    columns = [deque(literal for literal, weight in terms if weight >> bit & 1) for bit in range(bit_count)]
    clauses = []
    for bit, column in enumerate(columns):
        while len(column) > 1:
            negated_inputs = [-column.popleft() for _ in range(min(3, len(column)))]
            total, carry = formula.new_variable(), formula.new_variable()
            clauses += [[literal, total, carry] for literal in negated_inputs]
            clauses += [[*pair, carry] for pair in itertools.combinations(negated_inputs, 2)]
            clauses += [[*negated_inputs, total]] if len(negated_inputs) == 3 else []
            column.append(total)
            columns[bit + 1].append(carry)
    # The sum exceeds the bound if it has a 1 where the bound has a 0, and a 1 at each higher 1 of the bound.
    sum_bits = {bit: column[0] for bit, column in enumerate(columns) if column}
    for bit, literal in sum_bits.items():
        higher_ones = [higher for higher in range(bit + 1, bound.bit_length()) if bound >> higher & 1]
        if not bound >> bit & 1 and all(higher in sum_bits for higher in higher_ones):
            clauses.append([-literal, *(-sum_bits[higher] for higher in higher_ones)])
    return clauses
