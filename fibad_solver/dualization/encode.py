"""Export of a problem's formula, for external solvers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from fibad_solver.core.family import Label
from fibad_solver.core.problem import Variant
from fibad_solver.dualization.backends.solver.backend import SolverBackend
from fibad_solver.dualization.make_problem import Clause, ItemWeight, Order, ProblemOptions
from fibad_solver.dualization.registry import BackendLike, choose_backend
from fibad_solver.io.objects import SetsLike
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import FractionLike, InputError, build_options
from fibad_solver.sat.encodings.protocol import Claims, build_formula, get_claims
from fibad_solver.sat.formula import Formula


@dataclass(frozen=True)
class Encoded:
    """The formula of a problem, as its solver receives it with ``split=off``.

    Attributes
    ----------
    formula : Formula
        The formula.
    labels : tuple of hashable
        The vertices. The variable ``v`` represents ``labels[v - 1]``.
    claims : Claims
        The properties that the encoding declares for this formula.
    text : str
        For ``sat``, DIMACS CNF, or WCNF if there are costs. For ``cp-sat``, the model as protocol buffer text.
    cost_unit : fractions.Fraction
        The vertex weight that corresponds to an integer cost of 1 in ``text``.
    """

    formula: Formula
    labels: tuple[Label, ...]
    claims: Claims
    text: str
    cost_unit: Fraction = Fraction(1)

    def __repr__(self) -> str:
        return f"<Encoded: {self.formula}>"


@public_function
def encode(
    edges: SetsLike,
    *,
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
    backend: BackendLike = "sat",
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Encoded:
    """Build the formula of a transversal problem, without solving it.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges.
    delta, variant, edge_weights, max_size, required, forbidden, order, weights, clauses
        The options of the problem, as in ``make_problem``.
    backend : str or Backend, default "sat"
        ``sat`` or ``cp-sat``, with optional settings such as ``"sat:encoding=trie"``.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of the formula, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Encoded
        The formula, its text in the solver's file format, and the label of each vertex variable.

    Raises
    ------
    InputError
        If an option is invalid, or ``backend`` does not use a formula or does not support the problem.
    SolverError
        If a user's encoding raises an exception.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded.

    Examples
    --------
    >>> print(encode([{"a", "b"}, {"b", "c"}]).text)
    c vertex 1 a
    c vertex 2 b
    c vertex 3 c
    p cnf 3 2
    1 2 0
    2 3 0
    <BLANKLINE>
    """
    problem = build_options(ProblemOptions, locals()).build_problem(edges)
    if not isinstance(solver := choose_backend(problem, backend), SolverBackend):
        raise InputError(f"The backend {solver.name} has no formula. Choose sat or cp-sat.")
    encoding = solver.select_encoding(problem)
    formula = solver.convert_formula(build_formula(problem, encoding, Budget()))
    text = solver.format_formula(formula, problem)
    return Encoded(formula, problem.edges.labels, get_claims(encoding, problem), text, problem.cost_unit)
