"""HTML tables for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape


def render_html_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Render a table with every cell escaped."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><caption>{escape(caption)}</caption><tr>{head}</tr>{body}</table>"
