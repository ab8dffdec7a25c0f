"""The interface of an approximation method, and the methods by name."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from fibad_solver.core.family import SetFamily
from fibad_solver.dualization.registry import BackendLike
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.specs import build_from_spec

METHODS = {
    "hr": "fibad_solver.approximation.hr:HypergraphReduction",
    "cover": "fibad_solver.approximation.cover:CoverMethod",
    "delta": "fibad_solver.approximation.delta:Delta",
    "staccato": "fibad_solver.approximation.staccato:Staccato",
    "contour": "fibad_solver.approximation.contour:Contour",
}


class Method(ABC):
    """An algorithm that approximates one border. The fields of a dataclass subclass are the settings of its spec."""

    name: ClassVar[str]
    side: ClassVar[Literal["positive", "negative"]]
    """The border that the method computes."""
    has_dual: ClassVar[bool] = True
    """Whether the other border is defined. It is then computed by exact dualization."""

    @abstractmethod
    def approximate(self, positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
        """Return the approximate border on `side`, over `positive.labels` and in canonical order.

        `positive` is the exact positive border in canonical order, and its labels are the universe.
        """


MethodLike = str | Method


def make_method(method: MethodLike) -> Method:
    """Return the method that a spec names. An instance is returned unchanged."""
    return build_from_spec(method, METHODS, Method)
