"""The description of a result that a report displays."""

import math
from typing import NamedTuple


class Caption(NamedTuple):
    title: str
    criteria: tuple[str, ...] = ()
    """One sentence for each condition that the listed sets or rules satisfy."""
    source: str | None = None
    """The name of the data set."""
    order: str | None = None
    """The measure that the result is sorted by."""
    layout: str | None = None
    """How the data was read and what the reader dropped, as in `Transactions.layout`."""
    has_p_values: bool = False
    """Whether every output includes the p-values, which are slow to compute."""
    max_p_value: float | None = None
    """The family-wise significance level that contrast patterns were filtered at."""


NO_CAPTION = Caption("")


def format_percent(fraction: float) -> str:
    """Format a fraction with three significant digits, or with more if it would round to 100%. NaN is a dash.

    >>> format_percent(0.5), format_percent(0.010066), format_percent(0.9996)
    ('50%', '1.01%', '99.96%')
    """
    digits = 3
    while fraction < 1 and float(f"{100 * fraction:.{digits}g}") == 100:
        digits += 1
    return (
        "-"
        if math.isnan(fraction)
        else f"{float(f'{100 * fraction:.{digits}g}'):.12f}".rstrip("0").removesuffix(".") + "%"
    )


def get_row_noun(layout: str | None) -> str:
    """Return the word for one transaction of data with this layout: "row" in a table, and otherwise "basket"."""
    return "row" if layout is None or layout.startswith(("a table of", "a one-hot")) else "basket"


def format_row_fraction(count: int, rows: int, noun: str = "row") -> str:
    """Format a support count with its percentage.

    >>> format_row_fraction(99, 9835)
    '99 of the 9,835 rows (1.01%)'
    """
    return f"{count:,} of the {rows:,} {noun}s ({format_percent(count / rows)})"


def parse_caption(saved: object) -> Caption:
    """Invert `Caption._asdict`. Raise `ValueError` if `saved` is malformed."""
    match saved:
        case {
            "title": str(title),
            "criteria": list(criteria),
            "source": str() | None as source,
            "order": order,
            **rest,
        }:
            layout = str(rest["layout"]) if rest.get("layout") else None  # files of release 0.2 lack the later keys
            return Caption(
                title,
                tuple(map(str, criteria)),
                source,
                order and str(order),
                layout,
                bool(rest.get("has_p_values")),
                float(str(rest["max_p_value"])) if rest.get("max_p_value") else None,
            )
    raise ValueError("the caption is not a title, a list of criteria, a source and an order")


def select_criteria(applies_by_sentence: dict[str, object]) -> tuple[str, ...]:
    """Return the sentences whose value is true."""
    return tuple(sentence for sentence, applies in applies_by_sentence.items() if applies)
