"""File access: standard streams, compression, text decoding, output formats and atomic replacement."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from fibad_solver.runtime.budget import format_size, get_default_memory_limit
from fibad_solver.runtime.errors import InputError, format_option

PathLike = str | os.PathLike[str]

STANDARD_STREAM = "-"
MAX_FILE_BYTES = 2 * 10**9

TABLE_EXTENSIONS = {"text": ".txt", "csv": ".csv", "tsv": ".tsv", "json": ".json", "parquet": ".parquet"}
"""The output formats of rules and patterns, each with its extension."""
SET_EXTENSIONS = TABLE_EXTENSIONS | {"spmf": ".spmf", "pace": ".hgr", "pace-solution": ".sol"}
"""The output formats of sets."""
UNSUPPORTED_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq", ".arff", ".spmf", ".hgr", ".sol")
"""Extensions that never default to text. A writer either lists such a format or rejects it."""
_INPUT_ONLY_EXTENSIONS = (".jsonl", ".ndjson", ".hif", ".cnf", ".col", ".clq", ".wcnf", ".mtx", ".graph", ".metis")
"""Extensions that `read_sets` parses as another format or rejects, so that text output could not be read back."""

_CHUNK_BYTES = 1 << 20


def _open_gzip(file: IO[bytes], mode: str) -> gzip.GzipFile:
    """Open a gzip stream without a timestamp or a file name in its header, so that output is reproducible."""
    return gzip.GzipFile("", mode, fileobj=file, mtime=0)


_COMPRESSORS: dict[str, Any] = {".gz": _open_gzip, ".bz2": bz2.open, ".xz": lzma.open}


def get_display_name(path: PathLike) -> str:
    """Return the name of a file for messages."""
    return "standard input" if path == STANDARD_STREAM else str(path)


def is_compressed(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _COMPRESSORS


def get_extension(path: PathLike) -> str:
    """Return the lower-case extension that identifies the format, ignoring a compression suffix."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    return next((suffix for suffix in reversed(suffixes) if suffix not in _COMPRESSORS), "")


def resolve_format(
    path: PathLike, format: str | None, extensions: Mapping[str, str] = SET_EXTENSIONS, description: str = "sets"
) -> str:
    """Return `format`, or else the format in `extensions` that matches `path`, or else the first in `extensions`.

    A command calls this before its computation, so that an unusable output path fails immediately.
    """
    extension = get_extension(path)
    if format is None:
        format = next((name for name in extensions if extensions[name] == extension.replace(".pq", ".parquet")), None)
    if format is None and extension in (*UNSUPPORTED_EXTENSIONS, ".html", ".htm", *_INPUT_ONLY_EXTENSIONS):
        choices = ", ".join(dict.fromkeys(extensions.values()))
        raise InputError(f"Cannot write {description} as {extension}. Choose from: {choices}.")
    if format not in (None, *extensions):
        raise InputError(f"format must be one of {', '.join(extensions)}, got {format!r}.")
    return format or next(iter(extensions))


def get_file_version(path: PathLike) -> tuple[int, int] | None:
    """Return the modification time and the size of a regular file, and None for anything else."""
    return (Path(path).stat().st_mtime_ns, Path(path).stat().st_size) if Path(path).is_file() else None


def import_pyarrow() -> tuple[Any, Any]:
    """Import `pyarrow` and `pyarrow.parquet` on first use, because that is slow."""
    import pyarrow.parquet

    return pyarrow, pyarrow.parquet


@dataclass(frozen=True)
class InputFile:
    """An input that can be read repeatedly: the file at `path`, or else `content`, which is already decompressed."""

    path: PathLike
    content: bytes | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return get_display_name(self.path)

    def make_rereadable(self) -> "InputFile":
        """Buffer standard input or a pipe, which can be read only once."""
        is_regular = self.path != STANDARD_STREAM and os.path.isfile(self.path)  # noqa: PTH113 (it never raises)
        return self if is_regular else InputFile(self.path, self.read())

    def open(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return _open_input(self.path) if self.content is None else io.BytesIO(self.content)

    def read(self) -> bytes:
        return read_bytes(self.path) if self.content is None else self.content

    def read_head(self, size: int) -> bytes:
        """Return the first `size` bytes. If that many exist, strip all trailing non-ASCII bytes to keep UTF-8 valid."""
        with self.open() as file:
            head = file.read(size)
        return head if len(head) < size else head.rstrip(bytes(range(128, 256)))

    @contextlib.contextmanager
    def as_local_path(self) -> Iterator[str]:
        """Yield the absolute path of an uncompressed file with this content, which may be a temporary copy."""
        if self.content is None and not is_compressed(self.path):
            yield str(Path(self.path).resolve())
            return
        with tempfile.TemporaryDirectory() as directory:
            with self.open() as file, (path := Path(directory) / "input").open("wb") as copy:
                shutil.copyfileobj(file, copy)
            yield str(path)


def read_bytes(path: PathLike) -> bytes:
    """Return the contents of a file, or of standard input for `-`."""
    max_bytes = min(MAX_FILE_BYTES, get_default_memory_limit())
    with _open_input(path) as file:
        size = 0 if path == STANDARD_STREAM else Path(path).stat().st_size
        chunk_size = max(size + 1, _CHUNK_BYTES)
        chunks = itertools.islice(iter(lambda: file.read(chunk_size), b""), max_bytes // chunk_size + 1)
        if size <= max_bytes and len(content := b"".join(chunks)) <= max_bytes:
            return content
    raise InputError(f"{get_display_name(path)} is larger than the maximum file size of {format_size(max_bytes)}.")


@contextlib.contextmanager
def _open_input(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file or standard input with decompression. An I/O error in the block becomes an `InputError`."""
    try:
        with contextlib.ExitStack() as stack:
            raw = sys.stdin.buffer if path == STANDARD_STREAM else stack.enter_context(Path(path).open("rb"))
            yield stack.enter_context(_wrap_compression(path, raw, "rb"))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {get_display_name(path)}: {cause}.") from None


def _wrap_compression(path: PathLike, file: IO[bytes], mode: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Wrap an open file in the compression that the suffix of `path` names, if any."""
    compressor = _COMPRESSORS.get(Path(path).suffix.lower())
    return compressor(file, mode) if compressor else contextlib.nullcontext(file)


def decode_text(content: bytes, name: str, encoding: str | None = None) -> str:
    """Decode `content` as `encoding`, by default UTF-8, and remove a byte order mark."""
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no text encoding {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: this is not {encoding or 'UTF-8'} text. If it is text, save it as UTF-8 "
            f"or name its encoding, as in {format_option('encoding', 'cp1252')} "
            f"or {format_option('encoding', 'utf-16')}."
        ) from None
    if "\0" in text:
        raise InputError(
            f"{name} contains NUL bytes: it is a binary file, or needs {format_option('encoding', 'utf-16-le')}."
        )
    return text


def as_utf8(content: bytes, name: str, encoding: str | None = None) -> bytes:
    """Return the result of `decode_text` as UTF-8. Raise `InputError` if it contains a Markdown code fence."""
    content = decode_text(content, name, encoding).encode()
    if (b"```" in content or b"~~~" in content) and (fence := re.search(rb"^ *(```|~~~)", content, re.MULTILINE)):
        line = content.count(b"\n", 0, fence.start()) + 1
        raise InputError(f"{name}, line {line} is a Markdown fence. Keep only the lines between the fences.")
    return content


def write_text(path: PathLike, text: str) -> None:
    """Write `text` as UTF-8 through `open_atomic`. A missing final newline is added."""
    with open_atomic(path) as file:
        file.write(text.removesuffix("\n").encode() + b"\n")


@contextlib.contextmanager
def open_atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file for writing, or standard output for `-`. The old file is replaced only if the block succeeds."""
    if path == STANDARD_STREAM:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    # A device or a pipe is written in place, and a link is followed.
    is_special = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 (`Path` may raise OSError)
    target = Path(path) if is_special else Path(path).resolve()
    temporary_path = target if is_special else target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_path.open("wb") as file:
            if target.is_file():
                shutil.copymode(target, temporary_path)
            with _wrap_compression(path, file, "wb") as stream:
                yield stream
        if not is_special:
            temporary_path.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if not is_special:
            with contextlib.suppress(OSError):
                temporary_path.unlink()
