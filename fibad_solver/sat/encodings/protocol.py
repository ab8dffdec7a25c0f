"""The interface of an encoding, the encodings by name, and the functions that they share."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Problem
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import SolverError, wrap_user_errors
from fibad_solver.runtime.specs import build_from_spec
from fibad_solver.sat.formula import Formula

ERROR_PREFIX = "The encoding failed"
_LITERALS_PER_CHUNK = 200_000


class Claims(NamedTuple):
    """Optional properties of an encoding's formula, which speed up the search. ``check_encoding`` tests both.

    Attributes
    ----------
    minimal_models : bool, default False
        The true vertices of every model are a solution of the problem, so no model needs shrinking.
    one_model_per_set : bool, default False
        The vertex variables determine all other variables.
    """

    minimal_models: bool = False
    one_model_per_set: bool = False


class Encoding(ABC):
    """Base class of the translations from a problem's edges to a formula.

    Every solution of the problem must be a model, and the true vertices of every model must miss edges of total weight
    at most ``delta``. The caller adds ``max_size``, the required and forbidden vertices, and the additional clauses.
    The parameters of the constructor are the encoding's settings in a spec.

    Attributes
    ----------
    handles_delta : bool, default False
        Whether ``encode`` respects ``problem.delta`` and ``problem.weights``.
    """

    handles_delta: ClassVar[bool] = False

    @abstractmethod
    def encode(self, problem: Problem, formula: Formula) -> None:
        """Add the constraints for ``problem.edges`` to ``formula``."""

    def claims(self, problem: Problem) -> Claims:
        """Return the optional properties that the formula for ``problem`` has. By default it has none."""
        return Claims()

    def unsupported(self, problem: Problem) -> str | None:
        """Describe a feature of ``problem`` that this encoding does not support, or return None."""
        if problem.delta and not self.handles_delta:
            return "delta above 0 with this encoding"
        if problem.variant == "free" and not self.claims(problem).minimal_models:
            return "the free variant with this encoding"
        return None


def get_claims(encoding: Encoding, problem: Problem) -> Claims:
    """Call `encoding.claims`, which may be a user's code, and validate the result."""
    with wrap_user_errors(ERROR_PREFIX, SolverError):
        claims = encoding.claims(problem)
    if not isinstance(claims, Claims):
        raise SolverError(f"{ERROR_PREFIX}: `claims` must return a fibad_solver.Claims, got {claims!r}.")
    return claims


def build_formula(problem: Problem, encoding: Encoding, budget: Budget) -> Formula:
    """Return the encoding's formula with the problem's side constraints."""
    formula = Formula(problem.vertex_count, budget)
    formula.reserve(len(problem.edges.items))
    with wrap_user_errors(ERROR_PREFIX, SolverError):
        encoding.encode(problem, formula)
    required, forbidden = problem.part.required, problem.part.forbidden
    formula.extend([[vertex + 1] for vertex in required] + [[-vertex - 1] for vertex in forbidden])
    formula.extend(problem.clauses)
    if problem.max_size is not None:
        formula.add_at_most(list(range(1, problem.vertex_count + 1)), problem.max_size)
    return formula


def variables_of(edges: SetsLike) -> Iterator[list[int]]:
    """Iterate over the edges as lists of variables.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges, usually ``problem.edges``.

    Yields
    ------
    list of int
        A new list per edge, in increasing order. The vertex with index ``v`` in ``labels`` is the variable ``v + 1``.

    Examples
    --------
    >>> list(variables_of([{"a", "c"}, {"b"}]))
    [[1, 3], [2]]
    """
    for chunk in iter_clause_chunks(as_family(edges), Budget()):
        yield from map(list, chunk)


def iter_clause_chunks(sets: SetFamily, budget: Budget, sign: int = 1) -> Iterator[list[tuple[int, ...]]]:
    """Yield one clause per set, in chunks, with negative literals if `sign` is -1.

    The clauses are tuples, because the garbage collector stops tracking a tuple of integers.
    """
    chunk_length = max(1, _LITERALS_PER_CHUNK * len(sets) // (1 + len(sets.items)))
    for first in range(0, len(sets), chunk_length):
        budget.check()
        offsets = sets.offsets[first : first + chunk_length + 1]
        literals = tuple((sign * (sets.items[offsets[0] : offsets[-1]] + 1)).tolist())
        yield [literals[start:end] for start, end in itertools.pairwise((offsets - offsets[0]).tolist())]


def add_relaxation_variables(problem: Problem, formula: Formula) -> list[int]:
    """Return a new variable per edge, which allows missing it. The true ones weigh at most `delta` in total."""
    variables = [formula.new_variable() for _ in range(len(problem.edges))]
    formula.add_at_most(variables, problem.delta, weights=problem.weights.tolist())
    return variables


EncodingLike = str | Encoding

ENCODINGS = {
    "cover": "fibad_solver.sat.encodings.cover:Cover",
    "critical": "fibad_solver.sat.encodings.critical:Critical",
    "ladder": "fibad_solver.sat.encodings.critical:Ladder",
    "trie": "fibad_solver.sat.encodings.trie:Trie",
    "zdd": "fibad_solver.sat.encodings.zdd:ZddEncoding",
}


def make_encoding(encoding: EncodingLike) -> Encoding:
    """Return an encoding given by name, as `file.py:Class`, as `module:Class`, or as an instance."""
    return build_from_spec(encoding, ENCODINGS, Encoding)
