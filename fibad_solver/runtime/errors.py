"""Reporting bad input: the exception types, the parts of their one-line messages, and the checks of arguments.

Each check of an argument names the parameter and its value.
"""

import contextlib
import difflib
import functools
import inspect
import json
import math
import numbers
import shlex
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from typing import Any, ParamSpec, TypeVar, get_args

T = TypeVar("T")


class FibadError(Exception):
    """Base class of every error that the package raises deliberately."""


class InputError(FibadError, ValueError):
    """The data or an argument is invalid. The message names the cause and the location."""


class UnsupportedError(InputError):
    """The selected backend does not support the problem. It is raised before the search starts."""


class DependencyError(InputError):
    """A required library cannot be imported. The message names the package to install or upgrade."""


class SolverError(FibadError):
    """A solver, an encoding or a worker failed, so there is no result."""


class LimitError(FibadError):
    """A time or memory limit stopped the job.

    Attributes
    ----------
    partial : object or None
        The result computed before the limit was reached, marked as incomplete.
    """

    partial: Any = None


class TimeLimitError(LimitError):
    """The job exceeded ``time_limit``."""


class MemoryLimitError(LimitError):
    """The job needs more memory than ``memory_limit``."""


@contextlib.contextmanager
def attach_partial_result(build_partial: Callable[[Any], Any]) -> Iterator[None]:
    """Replace `partial` of a `LimitError` raised in this block with `build_partial(error.partial)`."""
    try:
        yield
    except LimitError as error:
        error.partial = build_partial(error.partial)
        raise


@contextlib.contextmanager
def wrap_user_errors(message_prefix: str, error_type: type[FibadError]) -> Iterator[None]:
    """Convert an exception into an `error_type` whose message has the file and line of the user's code.

    Limit errors propagate unchanged, and so do the package's own errors if their traceback has no user frame.
    """
    try:
        yield
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # user code can raise any type
        location = _format_user_location(error)
        if isinstance(error, FibadError) and not location:
            raise
        cause = error if isinstance(error, FibadError) else f"{type(error).__name__}: {error}"
        raise error_type(f"{message_prefix}: {location}{cause}") from error


def _format_user_location(error: Exception) -> str:
    """Return the innermost line of the first file in the traceback outside this package and the standard library."""
    user_frames = [
        (frame.f_globals.get("__file__", frame.f_code.co_filename), line)  # pickled code has no valid co_filename
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in {"fibad_solver", *sys.stdlib_module_names}
        and frame.f_code.co_filename != "<string>"  # the generated __init__ of a dataclass
    ]
    if not user_frames:
        return f"{error.filename}, line {error.lineno}: " if isinstance(error, SyntaxError) else ""
    file = user_frames[0][0]
    return f"{file}, line {dict(user_frames)[file]}: "


@contextlib.contextmanager
def bind_variable(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Set a context variable for the duration of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


uses_flag_names = ContextVar("uses_flag_names", default=False)
"""If true, `format_option` formats command-line flags instead of keywords."""


def format_option(keyword: str, value: object = ...) -> str:
    """Format an option as the user would type it. Without `value`, the placeholder NAME is used.

    >>> format_option("layout", "onehot"), format_option("header", False), format_option("item_col")
    ('layout="onehot"', 'header=False', 'item_col=NAME')
    >>> with bind_variable(uses_flag_names, True):
    ...     format_option("header", False), format_option("item_col", "Item No"), format_option("bins", {"age": 4})
    ('--no-header', "--item-col 'Item No'", '--bins age=4')
    """
    if not uses_flag_names.get():
        literal = value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False, default=str)
        return f"{keyword}={'NAME' if value is ... else literal}"
    flag = keyword.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, dict):
        return " ".join(format_option(keyword, f"{name}={entry}") for name, entry in value.items())
    return f"--{flag} {'NAME' if value is ... else shlex.quote(str(value))}"


def format_options(keywords: Mapping[str, object]) -> str:
    """Format several options as the user would type them. A list is a repeated flag.

    >>> with bind_variable(uses_flag_names, True):
    ...     format_options({"layout": "table", "drop_col": ["id", 2]})
    '--layout table --drop-col id --drop-col 2'
    """
    if not uses_flag_names.get():
        return ", ".join(f"{keyword}={value!r}" for keyword, value in keywords.items() if value != [])
    value_lists = {keyword: value if isinstance(value, list) else [value] for keyword, value in keywords.items()}
    return " ".join(format_option(keyword, value) for keyword, values in value_lists.items() for value in values)


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun in the singular or the plural.

    >>> format_count(1, "row"), format_count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggest_nearest(name: object, candidates: Iterable[object]) -> str:
    """Return " Did you mean x?" for the candidate most similar to `name`, or "" if none is similar."""
    by_text = {str(candidate).casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(str(name).casefold(), by_text, n=1, cutoff=0.5)
    return f" Did you mean {by_text[matches[0]]!r}?" if matches else ""


def escape_unprintable(text: object) -> str:
    r"""Escape control characters, which a terminal would interpret and a figure cannot render.

    >>> print(escape_unprintable("tea\x1b[0m"))
    tea\x1b[0m
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


P = ParamSpec("P")


def validate_integer(value: object, name: str, minimum: int) -> int:
    """Return the parameter `name` as an int, or raise `InputError` unless it is an integer >= `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer >= {minimum}, got {value!r}.")
    return int(value)


def validate_optional_integer(value: object, name: str, minimum: int) -> int | None:
    """Like `validate_integer`, but None is valid."""
    return None if value is None else validate_integer(value, name, minimum)


def validate_choice(value: object, name: str, literal_type: object, is_optional: bool = True) -> None:
    """Raise `InputError` unless the parameter `name` is a member of a `Literal` type, or None if `is_optional`."""
    choices = get_args(literal_type)
    if value not in choices and not (is_optional and value is None):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}.")


def validate_collection(values: object, name: str) -> None:
    """Raise `InputError` unless the parameter `name` is an iterable other than a string."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a collection of items, such as [{values!r:.60}], got {values!r:.60}.")


FractionLike = float | Fraction | Decimal | str
"""A number, or text such as "0.8", "80%" or "4/5". The caller of `parse_fraction` checks the range."""

_MAX_DENOMINATOR = 10**9
"""Upper bound on the denominator of the fraction that a float is assumed to approximate."""


def parse_fraction(value: FractionLike, name: str) -> Fraction:
    """Convert the parameter `name` to a Fraction.

    A float becomes the nearest fraction with a denominator of at most `_MAX_DENOMINATOR` if that rounds to the same
    float, and otherwise the exact value of its decimal text.

    >>> parse_fraction(0.07, "support"), parse_fraction(21 / 303, "support"), parse_fraction("12.5%", "support")
    (Fraction(7, 100), Fraction(7, 101), Fraction(1, 8))
    """
    try:
        text = str(value).strip()
        if len(text.lower().partition("e")[2]) > 4:
            raise ValueError("the exponent is too large to expand")
        exact = Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)
        simplest = exact.limit_denominator(_MAX_DENOMINATOR)
        # A float preserves 15 digits, so shorter text is exact. Longer text is assumed to be a printed float.
        is_rounded = isinstance(value, float) or (isinstance(value, str) and len(text) > 16)
        return simplest if is_rounded and float(simplest) == float(exact) else exact
    except (ValueError, ZeroDivisionError, OverflowError):
        raise InputError(f"{name} must be a number such as 0.8 or 80%, got {value!r}.") from None


def resolve_count_or_fraction(value: int | FractionLike, total: int, name: str, unit: str) -> int:
    """Convert the parameter `name` to a count. A fraction < 1 is multiplied by `total` and rounded down.

    >>> resolve_count_or_fraction("2", 50, "delta", "edges"), resolve_count_or_fraction("5%", 50, "delta", "edges")
    (2, 2)
    """
    if isinstance(value, numbers.Integral):
        return min(validate_integer(value, name, 0), total)
    if isinstance(value, str) and value.strip().isdecimal():
        return min(int(value), total)
    fraction = parse_fraction(value, name)
    if not 0 <= fraction < 1:
        raise InputError(f"{name} must be a number of {unit} or a fraction < 1 such as 0.05 or 5%, got {value}.")
    return math.floor(fraction * total)


def resolve_min_count(row_count: int, min_support: FractionLike | None, min_count: int | None) -> int:
    """Return the minimum number of rows that contain a frequent itemset.

    >>> resolve_min_count(100, 0.07, None), resolve_min_count(3196, "80%", None)
    (7, 2557)
    """
    if (min_support is None) == (min_count is None):
        raise InputError(
            "Give exactly one threshold: a minimum support (a fraction such as 0.8 or 80%) "
            "or a minimum count (a number of rows)."
        )
    if min_support is None:
        return validate_integer(min_count, "min_count", 1)
    support = parse_fraction(min_support, "min_support")
    if not 0 < support <= 1:
        raise InputError(
            f"min_support must be a fraction of the rows, > 0 and <= 1 (or 100%), got {min_support}. "
            "For a number of rows, give a minimum count (--min-count, min_count=)."
        )
    return math.ceil(support * row_count)


class KeywordError(InputError, TypeError):
    """A public function received an unknown keyword argument."""


def check_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` raise `KeywordError`, with a suggestion, for an unknown keyword argument."""
    names = _list_parameters(function)

    @functools.wraps(function)
    def call_checked(*arguments: Any, **keywords: Any) -> T:
        for keyword in keywords:
            if keyword not in names:
                raise KeywordError(_describe_unknown_keyword(function.__name__, keyword, names))
        return function(*arguments, **keywords)

    return call_checked


def build_options(options_type: Callable[..., T], arguments: Mapping[str, Any]) -> T:
    """Call `options_type` with those entries of `arguments` that are its parameters. Pass `locals()`.

    >>> build_options(lambda threads=1: threads, {"edges": [], "threads": 2})
    2
    """
    return options_type(**{name: arguments[name] for name in _list_parameters(options_type) if name in arguments})


@functools.cache
def _list_parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _describe_unknown_keyword(function_name: str, keyword: str, names: tuple[str, ...]) -> str:
    from fibad_solver import as_transactions

    if keyword in _list_parameters(as_transactions)[1:] and names[0] in ("data", "source"):
        hint = f" It is a reading option: write fs.{function_name}(fs.as_transactions(frame, {keyword}=...), ...)."
    else:
        hint = f"{suggest_nearest(keyword, names)} It takes {', '.join(names)}."
    return f"fs.{function_name}() has no keyword {keyword!r}.{hint}"
