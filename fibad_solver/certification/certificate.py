"""`Certificate`, and the pipeline that turns the check of any kind of claim into a verdict.

Backends and provers are imported on use, so that verifying a certificate loads none of them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, ParamSpec

from fibad_solver.certification import arguments, directory, witness
from fibad_solver.certification.checker import partitions
from fibad_solver.certification.checker.claim import Claim, CounterexampleError, InvalidSetError, ProofError
from fibad_solver.core.borders import Borders
from fibad_solver.core.family import Label
from fibad_solver.dualization.protocol import Backend
from fibad_solver.io.files import PathLike
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, LimitError, SolverError, validate_choice

P = ParamSpec("P")
ProverName = Literal["search", "diagram", "sat"]
Writer = Callable[[PathLike], None]
"""Writes a certificate to a directory."""


@dataclass(frozen=True, repr=False, eq=False)
class Certificate:
    """The verdict on a claim. Its truth value is True only if the claim is certified.

    Attributes
    ----------
    status : {"certified", "refuted", "unknown"}
        ``"certified"`` means that a proof was checked, and ``"unknown"`` that a limit was reached.
    reason : str
        What was proved, why the claim is false, or which limit was reached.
    witness : frozenset or None
        For a refuted claim, a set that is listed wrongly or is missing, or a cheaper transversal.
    borders : Borders or None
        For certified borders, both of them, with ``certified`` set.
    delta : int or None
        For certified transversals, the number or total weight of the edges that each may miss.
    edge_weights : tuple of int or None
        For certified transversals, the weight of each edge, or None if the edges are unweighted.
    lower_bound : int or float or None
        For a certified or undecided minimum, the cost below which there is provably no transversal.
    """

    status: Literal["certified", "refuted", "unknown"]
    reason: str
    witness: frozenset[Label] | None = None
    borders: Borders | None = None
    delta: int | None = None
    edge_weights: tuple[int, ...] | None = None
    lower_bound: int | float | None = None
    _writer: Writer | None = None

    def __bool__(self) -> bool:
        return self.status == "certified"

    def __repr__(self) -> str:
        return f"<Certificate, {self.status}: {self.reason}>"

    def save(self, folder: PathLike) -> None:
        """Write ``certificate.json``, the files of the proof, and ``check.py``.

        The proof is not stored in memory, so it is generated and checked again.
        ``certify(..., save_to=...)`` avoids that.

        Parameters
        ----------
        folder : str or path-like
            The output directory. An earlier certificate in it is replaced, and other files are kept.

        Raises
        ------
        InputError
            If the claim is not certified, or the directory cannot be written.
        """
        if self._writer is None:
            raise InputError(f"Only a certified claim has a proof to save, and this one is {self.status}.")
        self._writer(folder)


@dataclass(frozen=True)
class CertifyOptions:
    """The options that all kinds of claims share. Construction validates them."""

    backend: str | Backend | None = None
    prover: ProverName | None = None
    save_to: PathLike | None = None

    def __post_init__(self) -> None:
        from fibad_solver.dualization.registry import make_backend

        validate_choice(self.prover, "prover", ProverName)
        object.__setattr__(self, "backend", None if self.backend is None else make_backend(self.backend))
        if self.save_to is not None:
            directory.validate_destination(self.save_to)


def catch_verdicts(function: Callable[P, Certificate]) -> Callable[P, Certificate]:
    """Make `function` return a `Certificate` instead of raising `RefutationError` or `LimitError`.

    A `ProofError` becomes a `SolverError`, because the proof is that of a prover.
    """

    @functools.wraps(function)
    def call_for_verdict(*arguments: P.args, **keywords: P.kwargs) -> Certificate:
        try:
            return function(*arguments, **keywords)
        except witness.RefutationError as refutation:
            return Certificate("refuted", str(refutation), refutation.witness)
        except LimitError as error:
            return error.partial if isinstance(error.partial, Certificate) else Certificate("unknown", str(error))
        except ProofError as error:
            raise SolverError(f"The prover's proof was rejected, so there is no verdict: {error}.") from None

    return call_for_verdict


def decide_claim(
    claim: Claim, check: directory.Check, budget: Budget, save_to: PathLike | None = None
) -> tuple[Claim, Writer]:
    """Return a true claim as `check` completes it, and a function that saves it. Otherwise raise `RefutationError`."""
    check_rows = check if claim.rows.partitions is None else functools.partial(_check_by_partition, check)
    try:
        checked = (
            check_rows(claim, budget, None)
            if save_to is None
            else directory.check_and_write(claim, check_rows, budget, save_to)
        )
    except InvalidSetError as failure:
        raise witness.explain_invalid_set(claim, failure.role, failure.items, budget) from None
    except CounterexampleError as model:
        raise witness.explain_gap(claim, model.items, budget) from None
    return checked, functools.partial(_save_claim, checked, check_rows, budget.threads, budget.memory_limit)


def prove_claim(
    claim: Claim, derive: Callable[..., Any], options: CertifyOptions, budget: Budget
) -> tuple[Claim, Writer]:
    """Decide a claim about borders or transversals with the provers. `derive` is a `FamilyDeriver` with a `backend`."""
    from fibad_solver.certification.provers.portfolio import run_provers

    check = functools.partial(
        directory.check_and_record,
        functools.partial(derive, backend=options.backend),
        functools.partial(run_provers, options.prover),
    )
    return decide_claim(claim, check, budget, options.save_to)


def verify_claim(claim: Claim, saved: directory.SavedCertificate, budget: Budget) -> tuple[Claim, Writer]:
    """Decide a claim about borders or transversals with the saved proof."""
    return decide_claim(claim, functools.partial(directory.check_and_record, None, saved.read_proof), budget)


def _check_by_partition(check: directory.Check, claim: Claim, budget: Budget, proof_directory: Any) -> Claim:
    """Check a claim about partitioned transactions. For borders, `check` proves only that they are dual."""
    from fibad_solver.dualization.duality import compute_positive_border

    if claim.kind == "itemsets":
        return partitions.check_listed_itemsets(claim, budget)
    pair = {role: sets._replace(supports=None) for role, sets in claim.families.items()}
    positive = pair.get("positive") or arguments.to_flat_sets(
        compute_positive_border(arguments.to_family(pair["negative"], claim.labels), None, budget), claim.labels
    )
    dual = Claim("dual", claim.labels, positive, 1, pair)
    proved = decide_claim(dual, lambda *_: check(dual, budget, proof_directory), budget)[0]
    return partitions.check_border_supports(claim, proved, budget)


def _save_claim(claim: Claim, check: directory.Check, threads: int, memory_limit: int, path: PathLike) -> None:
    directory.check_and_write(claim, check, Budget(threads=threads, memory_limit=memory_limit), path)
