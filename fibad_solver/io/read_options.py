"""The options that describe how to read transactions, and the error that asks for them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fibad_solver.runtime.budget import iter_within_limits
from fibad_solver.runtime.errors import InputError, validate_choice

Layout = Literal["baskets", "long", "onehot", "table"]
Names = Hashable | Sequence[Hashable]
"""One item or column, or several. A column is specified by its name or by its 1-based number."""
Bins = int | Mapping[Hashable, int | Sequence[float]]
"""A number of bins for all numeric columns, or a number of bins or their edges for each named column."""
BinStyle = Literal["ranges", "thresholds"]
OTHER_COLUMNS = "*"
"""The key of `bins` that stands for all numeric columns that are not named."""

_LAYOUTS_BY_OPTION = {"transaction_col": ["long"], "item_col": ["long", "baskets"], "bins": ["table"]}


class AmbiguousFormatError(InputError):
    """The input can be read in more than one way. The message names the options that resolve the ambiguity."""


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_transactions`. Construction validates them, and converts `Names` to tuples."""

    layout: Layout | None = None
    transaction_col: Any = ()
    item_col: Hashable | None = None
    count_col: Hashable | None = None
    drop_col: Any = ()
    drop_item: Any = ()
    drop_returns: bool = False
    where: str | None = None
    bins: Bins | None = None
    bin_style: BinStyle = "ranges"
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        validate_choice(self.layout, "layout", Layout)
        validate_choice(self.bin_style, "bin_style", BinStyle, is_optional=False)
        if self.bin_style != "ranges" and self.bins is None:
            raise InputError(f"bin_style={self.bin_style!r} requires bins.")
        for name in ("transaction_col", "drop_col", "drop_item"):
            object.__setattr__(self, name, normalize_names(getattr(self, name)))
        if self.layout is None and (self.transaction_col or self.item_col is not None):
            object.__setattr__(self, "layout", "long")
        for name, layouts in _LAYOUTS_BY_OPTION.items():
            if getattr(self, name) != getattr(ReadOptions, name) and self.layout not in (None, *layouts):
                raise InputError(f"{name} requires the layout {' or '.join(layouts)}, got {self.layout}.")

    @property
    def named_columns(self) -> list[Hashable]:
        """Every column that an option names."""
        binned = self.bins if isinstance(self.bins, Mapping) else ()
        names = [*self.transaction_col, *self.drop_col, *binned, self.item_col, self.count_col]
        return [name for name in names if name not in (None, OTHER_COLUMNS)]

    @property
    def has_column_options(self) -> bool:
        """Whether an option other than `layout` refers to columns."""
        return bool(self.named_columns or self.drop_returns) or self.bins is not None or self.where is not None

    @property
    def requires_table(self) -> bool:
        """Whether the input must be read as a table."""
        return self.has_column_options or self.layout not in (None, "baskets")


def normalize_names(names: Any) -> tuple[Hashable, ...]:
    """Convert None, one name or an iterable of names to a tuple."""
    is_single = isinstance(names, str) or not isinstance(names, Iterable)
    return () if names is None else (names,) if is_single else tuple(iter_within_limits(names, "the names"))
