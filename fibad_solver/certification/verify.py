"""Verifying a saved certificate of any kind, without a solver."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fibad_solver.certification.borders import verify_borders
from fibad_solver.certification.certificate import Certificate, catch_verdicts
from fibad_solver.certification.checker.claim import ProofError
from fibad_solver.certification.directory import CLAIM_FILE, SavedCertificate
from fibad_solver.certification.itemsets import verify_itemsets
from fibad_solver.certification.minimum import verify_minimum
from fibad_solver.certification.transversals import verify_transversals
from fibad_solver.core.family import Label
from fibad_solver.dualization.make_problem import ItemWeight
from fibad_solver.io.files import PathLike, read_bytes
from fibad_solver.io.objects import DataLike
from fibad_solver.runtime.budget import Budget, ExecutorLike, public_function
from fibad_solver.runtime.errors import FractionLike, InputError, build_options

VERIFIERS: dict[str, Callable[..., Certificate]] = {
    "borders": verify_borders,
    "dual": verify_borders,
    "transversals": verify_transversals,
    "itemsets": verify_itemsets,
    "minimum": verify_minimum,
}
"""The verifier for each value of the field `kind`. It takes the certificate, data, a budget and any expected values."""


@public_function
@catch_verdicts
def verify(
    folder: PathLike,
    data: DataLike | None = None,
    *,
    delta: int | FractionLike | None = None,
    edge_weights: Sequence[int] | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Certificate:
    """Check a saved certificate: recount its sets and check its proof.

    Nothing in the directory is trusted, and its ``check.py`` is never run.

    Parameters
    ----------
    folder : str or path-like
        The directory of the certificate.
    data : Transactions, PartitionedTransactions, SetFamily or iterable of iterables of hashable, optional
        The transactions or the edges. A dual pair takes none.
    delta : int or float or str, optional
        For transversals, the delta that the certificate must have.
    edge_weights : sequence of int, optional
        For transversals, the weights that the certificate must have. If only ``delta`` is given, they must all be 1.
    weights : mapping of hashable to number, optional
        For a minimum, the item costs that the certificate must have. The default is those in the file of the edges.
    threads : int, default 1
        Number of threads.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the scans of partitioned data.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Certificate
        The verdict. Its status is ``"unknown"`` if a limit was reached.

    Raises
    ------
    InputError
        If the certificate is damaged, or is about other data, another delta or other weights.

    Examples
    --------
    >>> import tempfile, fibad_solver as fs
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fs.certify(data=[["a", "b"], ["a"]], min_count=2).save(directory)
    ...     verify(directory, [["a", "b"], ["a"]]).status
    'certified'
    """
    budget = build_options(Budget, locals())
    saved = SavedCertificate(folder, budget)
    if (kind := str(saved.get_field("kind"))) not in VERIFIERS:
        raise InputError(f"{saved.path} has the kind {kind!r:.20}, which may need a newer fibad-solver.")
    if kind != "transversals" and (delta is not None or edge_weights is not None):
        raise InputError(f"The certificate in {folder} is not about transversals, so it has no delta or edge weights.")
    if kind != "minimum" and weights is not None:
        raise InputError(f"The certificate in {folder} is not about a minimum cost, so it has no item weights.")
    expected = {"transversals": (delta, edge_weights), "minimum": (weights,)}.get(kind, ())
    try:
        return VERIFIERS[kind](saved, data, budget, *expected)
    except ProofError as error:
        raise InputError(f"{saved.proof_path} does not prove the claim: {error}.") from None


@public_function
def read_certificate_kind(directory: PathLike) -> str:
    """Return the kind of claim in a saved certificate, which determines the data that ``verify`` needs.

    Parameters
    ----------
    directory : str or path-like
        The directory of the certificate.

    Returns
    -------
    str
        ``"borders"`` or ``"itemsets"`` (of transactions), ``"transversals"`` or ``"minimum"`` (of edges), or ``"dual"``
        (no data). Nothing is verified.

    Raises
    ------
    InputError
        If the directory has no readable certificate.

    Examples
    --------
    >>> import tempfile, fibad_solver as fs
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fs.certify_transversals([{1}], [{1}]).save(directory)
    ...     read_certificate_kind(directory)
    'transversals'
    """
    # The kind precedes the sets, so an unedited file needs no parsing.
    header = re.match(
        rb'\{"format":"fibad-certificate","version":\d+,"kind":"(\w+)"', read_bytes(Path(directory, CLAIM_FILE))
    )
    return header[1].decode() if header else str(SavedCertificate(directory, Budget()).get_field("kind"))
