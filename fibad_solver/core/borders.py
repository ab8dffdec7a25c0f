"""The two borders of a database, exact or approximate."""

from dataclasses import dataclass, replace
from typing import Literal

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.notebook import render_html_table

EXACT = "exact"

Side = Literal["positive", "negative"]


@dataclass(frozen=True)
class Quality:
    """The distance of an approximation from the exact borders. A value that was not measured is None.

    Attributes
    ----------
    uncovered : int or None
        Number of maximal frequent itemsets that are not a subset of any approximate positive set.
    positive_distance, negative_distance : float or None
        The ``distance`` of each border from the exact one.
    positive_mean_distance, negative_mean_distance : float or None
        The ``mean_distance`` of each border from the exact one.
    """

    uncovered: int | None = None
    positive_distance: float | None = None
    negative_distance: float | None = None
    positive_mean_distance: float | None = None
    negative_mean_distance: float | None = None


@dataclass(frozen=True, repr=False)
class Borders:
    """The maximal frequent and the minimal infrequent itemsets, or an approximation of them.

    The properties ``exact``, ``complete`` and ``certified`` are independent.

    Attributes
    ----------
    positive, negative : SetFamily or None
        The borders. A border that was not requested is None.
    method : str
        ``"exact"``, the spec of the approximation method, or ``"dual"`` for two families that were certified as dual
        to each other without data.
    min_count, rows : int or None
        The support threshold as a count, and the number of transactions.
    digest : str or None
        The ``multiset_digest`` of the transactions, or their order-dependent ``digest`` in an older saved result.
    certified : bool
        Whether a proof was checked: of the borders if they are exact, and otherwise of their duality.
    reference : Borders or None
        The exact borders from which an approximation was computed.
    quality : Quality or None
        The distance of an approximation from ``reference``.
    """

    positive: SetFamily | None
    negative: SetFamily | None
    method: str = EXACT
    min_count: int | None = None
    rows: int | None = None
    digest: str | None = None
    certified: bool = False
    reference: "Borders | None" = None
    quality: Quality | None = None

    def __post_init__(self) -> None:
        for name, family in self.sides.items():
            if family.kind != (kind := f"{name} border"):
                object.__setattr__(self, name, replace(family, kind=kind))  # type: ignore[arg-type]

    @property
    def exact(self) -> bool:
        """Whether the borders are exact rather than approximate."""
        return self.method == EXACT

    @property
    def complete(self) -> bool:
        """False if a limit truncated a border."""
        return all(family.complete for family in self.sides.values())

    @property
    def sides(self) -> dict[str, SetFamily]:
        """The borders that are present, under the keys ``"positive"`` and ``"negative"``."""
        families = {"positive": self.positive, "negative": self.negative}
        return {name: family for name, family in families.items() if family is not None}

    @property
    def universe(self) -> tuple[Label, ...]:
        """The items, in canonical order."""
        return next(iter(self.sides.values())).labels

    @property
    def heading(self) -> str:
        """A one-line description."""
        properties = ["exact" if self.exact else "dual" if self.method == "dual" else f"approximated by {self.method}"]
        if self.min_count is not None and self.rows is not None:
            properties.append(f"at count {self.min_count:,} of {self.rows:,} rows")
        properties += ["certified"] * self.certified + ["incomplete"] * (not self.complete)
        return ", ".join(properties)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(family):,} {name}" for name, family in self.sides.items())
        return f"<Borders ({self.heading}): {sizes}>"

    def _repr_html_(self) -> str:
        rows = [(name, f"{len(family):,}", f"{family.mean_size:.2f}") for name, family in self.sides.items()]
        return render_html_table(f"Borders, {self.heading}", ["border", "sets", "mean size"], rows)
