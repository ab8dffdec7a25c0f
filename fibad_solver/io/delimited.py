"""Delimited text: detecting the separator, and splitting records with Python's `csv` module."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fibad_solver.io.files import InputFile, decode_text
from fibad_solver.io.read_options import AmbiguousFormatError
from fibad_solver.runtime.errors import InputError

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
SEPARATOR_HINT = "Put labels that contain a separator in double quotes, or declare it in a first line `sep=,`."
EXTENSIONS = (".csv", ".tsv", ".tab")

_DECLARATION = re.compile(rb'sep=([^\w\r\n"\x80-\xff])[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
_QUOTED_TOKEN = re.compile(r'(?<![^\s,;|])"(?:[^"\\\n]|\\.|"")*"')
_PARTLY_QUOTED_TSV_CELL = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+"[^"\t\r\n][^\t\r\n]*')
"""A cell with text after its closing quote, such as `"Best" tea`. It is read verbatim, including the quotes."""
_COMMENT = re.compile(r"^\s*(?:[#%]+\s|@[A-Z]).*|\s#+\s.*", re.MULTILINE)
_SAMPLE_BYTES = 1 << 15


def find_separator(content: bytes, name: str, extension: str) -> str | None:
    """Return the cell separator, or None if the text consists of whitespace-separated tokens."""
    if declaration := _DECLARATION.match(content):
        return declaration[1].decode()
    is_table = extension in EXTENSIONS
    sample = content[:_SAMPLE_BYTES].decode(errors="ignore").replace("\r", "\n")
    sample = sample.rpartition("\n")[0] if len(content) > _SAMPLE_BYTES and "\n" in sample else sample
    # Replace quoted text by an arbitrary letter and remove comments, so that separators in them are not counted.
    sample = _COMMENT.sub("", (_QUOTED_CELL if is_table else _QUOTED_TOKEN).sub("q", sample))
    if not re.search(r"[^0-9\s{}]", sample) and (not is_table or " " in sample):
        return None
    lines = [line.strip() for line in sample.split("\n") if line.strip()]
    line_counts = {char: sum(char in line for line in lines) for char in ("\t;,|" if is_table else "\t;,")}
    best, second = sorted(line_counts, key=lambda char: -line_counts[char])[:2]
    if extension in (".tsv", ".tab") and line_counts["\t"]:
        return "\t"
    if not is_table:
        return best if line_counts[best] >= max(1, sum(" " in line and best not in line for line in lines)) else None
    if 2 * line_counts[second] <= line_counts[best]:
        return best if line_counts[best] else ","
    # Two candidates are frequent. The separator occurs equally often in each line, ignoring titles at the top.
    uniform = [char for char in (best, second) if len({line.count(char) for line in lines[len(lines) // 4 :]}) == 1]
    if uniform and line_counts[uniform[0]] == line_counts[best]:
        return uniform[0]
    raise AmbiguousFormatError(
        f"{name}: a {SEPARATORS[best]} or a {SEPARATORS[second]} may separate the cells. {SEPARATOR_HINT}"
    )


@dataclass(frozen=True)
class Delimited:
    """UTF-8 text with a known separator. If `file` is given, `content` is only a prefix of it."""

    name: str
    separator: str
    content: bytes
    file: InputFile | None = None

    @property
    def kind(self) -> str:
        return f"{SEPARATORS.get(self.separator, repr(self.separator))}-separated"

    @property
    def has_declaration(self) -> bool:
        """Whether the first line is like `sep=;`."""
        return bool(_DECLARATION.match(self.content))

    def iter_records(self) -> Iterator[list[str]]:
        """Yield the records. A blank line and a `sep=` line are records without cells."""
        file, start_line = self.file or InputFile(self.name, self.content), 1
        csv.field_size_limit(2**31 - 1)
        with file.open() as stream:
            lines: Iterator[str] = io.TextIOWrapper(stream, "utf-8-sig", newline="")
            if self.separator == "\t":
                lines = map(functools.partial(_PARTLY_QUOTED_TSV_CELL.sub, _quote_cell), lines)
            elif self.separator == "::":  # the csv module accepts only one character
                lines = map(functools.partial(re.compile("::").sub, "\x1f"), lines)
            lines = itertools.chain(["\n"] if self.has_declaration and next(lines) else [], lines)
            reader = csv.reader(
                lines, delimiter=self.separator.replace("::", "\x1f"), skipinitialspace=True, strict=True
            )
            try:
                for record in reader:
                    yield [cell.replace("\x1f", "::") for cell in record] if self.separator == "::" else record
                    start_line = reader.line_num + 1
            except UnicodeDecodeError:
                decode_text(file.read(), self.name)  # raises an InputError with the line number
            except csv.Error as error:
                message = f"{self.name}, line {start_line}: a double quote is not closed properly ({error})."
                raise InputError(message) from None


def _quote_cell(match: re.Match[str]) -> str:
    return '"' + match[0].replace('"', '""') + '"'
