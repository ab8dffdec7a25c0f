"""The entry point of the command line, and what surrounds every command: compiling kernels, and exit codes."""

import contextlib
import functools
import gc
import io
import logging
import os
import shlex
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
import typer.core

import fibad_solver as fs
from fibad_solver.cli import terminal
from fibad_solver.cli.commands import borders, certificates, comparison, hide, itemsets, transversals
from fibad_solver.cli.options import expand_option_groups
from fibad_solver.cli.signal_handling import SignalInterrupt, interrupt_on_signals
from fibad_solver.runtime.budget import count_available_cores
from fibad_solver.runtime.errors import FibadError, LimitError, bind_variable, uses_flag_names

_GC_THRESHOLD = 500_000
"""Importing numba allocates about this many long-lived objects. Scanning them would take a quarter of a short run."""

_LATER_STAGES = {
    "borders": ["mmcs", "writing"],
    "approximate": ["mmcs", "approximation"],
    "transversals": ["writing", "diagrams"],
    "certify": ["mmcs", "certification"],
    "rules": ["writing", "rules"],
}
"""The groups of `precompile.EXAMPLES` that a command needs after its first stages. The default is only `writing`."""


def compile() -> None:
    """Compile every kernel now, on all cores: for a Docker image or a cluster."""
    with terminal.show_progress():
        fs.compile_kernels(threads=count_available_cores())


COMMANDS = (
    borders.borders,
    borders.approximate,
    transversals.transversals,
    transversals.minimum,
    comparison.sweep,
    certificates.certify,
    certificates.verify,
    itemsets.itemsets,
    itemsets.rules,
    itemsets.contrast,
    itemsets.recommend,
    itemsets.sensitive,
    hide.hide,
    comparison.compare,
    transversals.generate,
    transversals.encode,
    comparison.backends,
    comparison.report,
    compile,
    borders.demo,
)


class _HideFlagMetavar:
    """Removes the `<bool>` that Typer displays after a flag in `--help`."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for flag in (parameter for parameter in parameters if getattr(parameter, "is_flag", False)):
            flag.metavar = ""
        return parameters


class _Command(_HideFlagMetavar, typer.core.TyperCommand): ...


class _CommandGroup(_HideFlagMetavar, typer.core.TyperGroup): ...


app = typer.Typer(cls=_CommandGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("fibad-solver"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Compute borders of frequent itemsets and minimal hypergraph transversals: exact, approximate and certified."""
    logger = logging.getLogger("fibad_solver")
    logger.setLevel(logging.INFO)
    logger.handlers = [terminal.NoteHandler()]


@contextlib.contextmanager
def _compile_in_background(command_name: str, threads: int | None) -> Iterator[None]:
    """At the first cache miss in this block, start a process that compiles the kernels of the command's later stages.

    No process starts if only one core may be used. It is killed when the block ends.
    """
    from fibad_solver.kernels.cache import first_miss_callbacks

    def start_process() -> None:
        arguments = [sys.executable, "-m", "fibad_solver.precompile", *_LATER_STAGES.get(command_name, ["writing"])]
        process = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        processes.enter_context(process)
        processes.callback(process.kill)

    first_miss_callbacks[:] = [start_process] if (threads or count_available_cores()) > 1 else []
    with contextlib.ExitStack() as processes:
        processes.callback(first_miss_callbacks.clear)
        yield


def _map_errors_to_exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Convert each exception to a one-line message and an exit code. Python's default code, 1, would mean refuted."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        try:
            with (
                interrupt_on_signals(),
                bind_variable(uses_flag_names, True),
                _compile_in_background(command.__name__, values.get("threads")),
            ):
                command(**values)
                sys.stdout.flush()
        except (typer.Exit, typer.BadParameter):
            raise
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except KeyboardInterrupt as interrupt:
            _exit_with_message(
                "Interrupted.",
                terminal.SIGNALLED + (interrupt.args[0] if isinstance(interrupt, SignalInterrupt) else signal.SIGINT),
            )
        except LimitError as error:
            _exit_with_message(f"Limit reached: {error}", terminal.INCOMPLETE)
        except MemoryError:
            _exit_with_message(
                "Limit reached: out of memory. Try a higher threshold, --stream or --count.", terminal.INCOMPLETE
            )
        except (FibadError, OSError) as error:
            # An ambiguous table's error ends with the flags to add, which become a complete command line.
            command_line = shlex.join(["fibad", *sys.argv[1:]])
            _exit_with_message(
                f"Error: {error}".replace("reading, add:", f"reading, run: {command_line}"), terminal.BAD_INPUT
            )
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            _exit_with_message(
                f"Internal error at {frame.filename}:{frame.lineno}: {type(error).__name__}: {error}",
                terminal.INTERNAL_ERROR,
            )

    return run


def _exit_with_message(message: str, exit_code: int) -> None:
    with contextlib.suppress(OSError):  # writing to standard error may be the cause of the failure
        terminal.print_note(message)
    raise typer.Exit(exit_code)


for _command in COMMANDS:
    app.command(cls=_Command)(_map_errors_to_exit_codes(expand_option_groups(_command)))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # output is UTF-8 regardless of the locale or code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(_GC_THRESHOLD)
    try:
        app(prog_name="fibad")
    finally:
        gc.freeze()  # The garbage collection at interpreter shutdown then skips all existing objects.
