"""The negative border as δ-transversals."""

from dataclasses import dataclass

import numpy as np

from fibad_solver.approximation.registry import Method
from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Problem, Variant
from fibad_solver.core.set_algebra import compute_complements
from fibad_solver.dualization.driver import collect_transversals
from fibad_solver.dualization.registry import BackendLike, choose_backend
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import validate_integer


@dataclass(frozen=True)
class Delta(Method):
    """δ-MTminer: a negative set may be a subset of up to `delta` maximal sets. It runs on the selected backend."""

    name = "delta"
    side = "negative"
    delta: int = 1
    variant: Variant = "minimal"

    def __post_init__(self) -> None:
        validate_integer(self.delta, "delta", 0)

    def approximate(self, positive: SetFamily, backend: BackendLike | None, budget: Budget) -> SetFamily:
        delta = min(self.delta, len(positive))
        variant = self.variant if delta else "minimal"
        problem = Problem(compute_complements(positive.drop_unused_labels(), budget), delta, variant)
        transversals = collect_transversals(problem, choose_backend(problem, backend), budget).reindex_labels(
            positive.labels
        )
        if delta == len(positive) and variant != "free":
            return transversals
        # An infrequent item is in every edge, so it is a transversal by itself and occurs in no other.
        singletons = SetFamily.of_ids(np.argwhere(positive.item_counts == 0).tolist(), positive.labels)
        return SetFamily.concatenate([singletons, transversals], positive.labels).canonical()
