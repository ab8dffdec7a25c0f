"""The interface of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import ClassVar

from fibad_solver.core.family import SetFamily, Totals
from fibad_solver.core.problem import Part, Problem
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.workers import WorkerKind

Search = Generator[SetFamily, None, list[Part] | None]


class Backend(ABC):
    """An algorithm that enumerates the transversals of a ``Problem``.

    A subclass implements ``unsupported`` and ``search``. The package adds limits, progress reports, output order and
    workers. The parameters of the constructor are the settings in a spec string, ``"name:setting=value,..."``.

    Attributes
    ----------
    name : str
        The name in messages and tables. The default is the inherited ``name``, if any, or else the class name.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name"):
            cls.name = cls.__name__

    @property
    def workers(self) -> WorkerKind | None:
        """How subproblems run in parallel on one machine: ``"threads"``, ``"processes"``, or None if they cannot."""
        return None

    @abstractmethod
    def unsupported(self, problem: Problem) -> str | None:
        """Name a feature of a problem that this backend does not support.

        Parameters
        ----------
        problem : Problem
            The problem to solve.

        Returns
        -------
        str or None
            A phrase that completes "The backend cannot do ...", or None if the problem is supported.
        """

    @abstractmethod
    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        """Yield every transversal of a subproblem once, by non-decreasing cost if ``problem.costs`` is set.

        Without costs, the generator may stop early and return the list of subproblems that remain. A backend with
        ``workers`` should do so once ``budget.is_time_slice_over``.

        Parameters
        ----------
        problem : Problem
            The problem to solve.
        part : Part
            The subproblem, which already includes the constraints of ``problem.part``.
        budget : Budget
            The limits of the job.

        Yields
        ------
        SetFamily
            A batch over ``problem.edges.labels``. Limits and Ctrl-C take effect between batches, so yield several
            times per second, with an empty batch if necessary.
        """

    def iter_totals(self, problem: Problem, budget: Budget) -> Iterator[Totals] | None:
        """Count the transversals without enumerating them, if the backend can.

        Parameters
        ----------
        problem : Problem
            The problem to solve.
        budget : Budget
            The limits of the job.

        Returns
        -------
        iterator of Totals, or None
            The running numbers of sets and of items, of which the last is complete. None selects enumeration.
        """
        return None


def find_unsupported_feature(problem: Problem, supported: frozenset[str] = frozenset()) -> str | None:
    """Describe the first optional feature that `problem` uses and that is not in `supported`."""
    features = [
        ("delta", problem.delta > 0, "delta above 0"),
        ("free", problem.delta > 0 and problem.variant == "free", "the free variant"),
        ("delta-free", problem.delta > 0 and problem.variant == "delta-free", "the delta-free variant"),
        ("costs", problem.costs is not None, "smallest or cheapest first"),
        ("clauses", bool(problem.clauses), "extra clauses"),
    ]
    return next((description for name, is_used, description in features if is_used and name not in supported), None)
