"""The solver-neutral formula that encodings write and solver adapters read, and its DIMACS form."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, validate_integer

MAX_LITERALS = 50_000_000

_BYTES_PER_LITERAL = 40
"""A Python integer and its slot in a list."""
_CHECK_INTERVAL = 10_000
"""Number of literals or clauses that are processed between two checks of the limits."""


class AtMost(NamedTuple):
    """The total weight of the true literals is at most `bound`, provided that `only_if` is a true literal or None."""

    literals: list[int]
    weights: list[int]
    bound: int
    only_if: int | None


class Formula:
    """Clauses and at-most constraints, with literals as in DIMACS.

    Vertex ``v`` is in the transversal if the variable ``v + 1`` is true. Every other variable must be declared with
    ``new_variable``. A method raises ``InputError`` for the literal 0 or an undeclared variable.

    Parameters
    ----------
    vertex_count : int
        Number of vertex variables.
    budget : Budget, optional
        Limits that are checked while the formula grows. The default is the limits of the current call.

    Attributes
    ----------
    variable_count, literal_count : int
        Number of declared variables, and of literals in all constraints.
    clauses : list of sequence of int
        The clauses.
    at_most : list of (literals, weights, bound, only_if)
        The at-most constraints.

    Examples
    --------
    >>> formula = Formula(2)
    >>> formula.add([1, -formula.new_variable()])
    >>> formula
    <Formula: 3 variables, 1 clauses, 0 at-most constraints, 2 literals>
    """

    def __init__(self, vertex_count: int, budget: Budget | None = None) -> None:
        self.vertex_count = self.variable_count = validate_integer(vertex_count, "vertex_count", 0)
        self.literal_count = self._unchecked_count = 0
        self.clauses: list[Sequence[int]] = []
        self.at_most: list[AtMost] = []
        self.phases: list[int] = []
        self.activities: dict[int, float] = {}
        self.budget = budget or Budget()

    def __repr__(self) -> str:
        return f"<Formula: {self}>"

    def __str__(self) -> str:
        return (
            f"{self.variable_count:,} variables, {len(self.clauses):,} clauses, "
            f"{len(self.at_most):,} at-most constraints, {self.literal_count:,} literals"
        )

    def new_variable(self) -> int:
        """Declare an auxiliary variable, and return it."""
        self.variable_count += 1
        return self.variable_count

    def add(self, literals: Iterable[int]) -> None:
        """Add the clause that consists of ``literals``."""
        self.clauses.append(self._validate_literals(literals))
        self._count_literals(len(self.clauses[-1]))

    def extend(self, clauses: Iterable[Iterable[int]], *, checked: bool = True) -> None:
        """Add several clauses.

        Parameters
        ----------
        clauses : iterable of iterable of int
            The clauses.
        checked : bool, default True
            If False, the clauses are neither validated nor copied. They must be a finite collection of sequences of
            Python integers, and must not be modified later.
        """
        new_clauses = [] if checked else list(cast(Iterable[Sequence[int]], clauses))
        pending_count = 0
        for clause in clauses if checked else ():  # an invalid clause must leave the formula unchanged
            new_clauses.append(self._validate_literals(clause))
            pending_count += len(new_clauses[-1]) + 1
            self.reserve(pending_count)
        self.clauses += new_clauses
        self._count_literals(sum(map(len, new_clauses)))

    def add_at_most(
        self, literals: Iterable[int], bound: int, *, weights: Iterable[int] | None = None, only_if: int | None = None
    ) -> None:
        """Bound the number or the total weight of the true literals.

        Parameters
        ----------
        literals : iterable of int
            The literals.
        bound : int
            The upper bound.
        weights : iterable of int, optional
            A non-negative weight per literal. The default is 1 for each.
        only_if : int, optional
            The constraint applies only if this literal is true.
        """
        literals = self._validate_literals(literals)
        weights = [1] * len(literals) if weights is None else list(self._iter_integers(weights))
        if len(weights) != len(literals) or min(weights, default=0) < 0:
            raise InputError(f"weights must have one integer >= 0 for each of the {len(literals):,} literals.")
        condition = None if only_if is None else self._validate_literals([only_if])[0]
        if sum(weights) > bound:
            self.at_most.append(AtMost(literals, weights, math.floor(bound), condition))
            self._count_literals(len(literals))

    def prefer(self, *literals: int) -> None:
        """Hint that the solver should first try the values that make ``literals`` true."""
        self.phases += self._validate_literals(literals)

    def prioritize(self, variable: int, activity: float) -> None:
        """Hint how early the solver should decide ``variable``: the higher ``activity``, the earlier."""
        if not 0 <= activity < math.inf:
            raise InputError(f"activity must be a finite number >= 0, got {activity}.")
        self.activities[abs(self._validate_literals([variable])[0])] = float(activity)

    def reserve(self, literal_count: int) -> None:
        """Check the time limit, and that ``literal_count`` more literals fit the memory limit and the maximum size."""
        self.budget.check()
        total = self.literal_count + literal_count
        self.budget.check_memory(_BYTES_PER_LITERAL * min(total + len(self.clauses), MAX_LITERALS), "the formula")
        if total > MAX_LITERALS:
            raise InputError(
                f"The formula would have over {MAX_LITERALS:,} literals. "
                "Use splitting, a smaller encoding or the backend mmcs."
            )

    def _validate_literals(self, literals: Iterable[int]) -> list[int]:
        """Return a list of Python integers. CaDiCaL gives wrong results after a clause with a NumPy integer."""
        validated = list(map(operator.index, literals) if type(literals) is list else self._iter_integers(literals))
        for literal in validated:
            if not literal:
                raise InputError("0 is not a literal. Vertex v is the variable v + 1, as returned by `variables_of`.")
            if abs(literal) > self.variable_count:
                raise InputError(
                    f"The variable {abs(literal)} was never declared: variable_count is {self.variable_count:,}. "
                    "Declare each auxiliary variable with `formula.new_variable()`."
                )
        return validated

    def _iter_integers(self, values: Iterable[int]) -> Iterator[int]:
        """Iterate over a caller's iterable, which may be slow or infinite, under the limits."""
        for count, value in enumerate(values, 1):
            self.budget.deadline.check()
            if not count % _CHECK_INTERVAL:
                self.reserve(count)
            yield operator.index(value)

    def _count_literals(self, count: int) -> None:
        self.literal_count += count
        self._unchecked_count += count + 1
        if self._unchecked_count > _CHECK_INTERVAL:
            self._unchecked_count = 0
            self.reserve(0)


def iter_clauses(clauses: Sequence[Sequence[int]], budget: Budget) -> Iterator[Sequence[int]]:
    """Iterate over `clauses`, and check the deadline periodically."""
    for start in range(0, len(clauses), _CHECK_INTERVAL):
        budget.check()
        yield from clauses[start : start + _CHECK_INTERVAL]


def iter_dimacs_lines(formula: Formula, names: Iterable[str], costs: Mapping[int, int] | None) -> Iterator[str]:
    """Yield a formula as DIMACS CNF, with a comment `c vertex VARIABLE NAME` for each vertex variable.

    If there are auxiliary variables, a `c p show` line projects model counting onto the vertex variables. At-most
    constraints, which must be unweighted and unconditional, make the format MiniCard's CNF+. With `costs`, the format
    is the WCNF of the MaxSAT Evaluations since 2022.
    """
    if costs is not None and formula.at_most:
        raise InputError("WCNF has no at-most constraints. Choose a cardinality other than native.")
    yield from (f"c vertex {variable} {name}" for variable, name in enumerate(names, 1))
    if costs is None:
        dialect = "cnf+" if formula.at_most else "cnf"
        yield f"p {dialect} {formula.variable_count} {len(formula.clauses) + len(formula.at_most)}"
    if formula.variable_count > formula.vertex_count:
        yield " ".join(map(str, ["c p show", *range(1, formula.vertex_count + 1), 0]))
    prefix = "" if costs is None else "h "
    yield from (prefix + " ".join(map(str, [*clause, 0])) for clause in iter_clauses(formula.clauses, formula.budget))
    yield from (" ".join(map(str, [*literals, "<=", bound])) for literals, _, bound, _ in formula.at_most)
    yield from (f"{cost} -{variable} 0" for variable, cost in (costs or {}).items() if cost)
