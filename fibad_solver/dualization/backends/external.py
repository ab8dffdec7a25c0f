"""The backend `exec:COMMAND`, which runs an external program on files of sets."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Part, Problem
from fibad_solver.dualization.protocol import Backend, Search, find_unsupported_feature
from fibad_solver.io.results.write_sets import write_sets
from fibad_solver.io.sets.integers_kernel import parse_integers, scan_lines
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, SolverError, attach_partial_result
from fibad_solver.runtime.workers import MEMORY_POLL_SECONDS, check_process_memory, run_program

_LAUNCHER = (sys.executable, "-I", "-S", str(Path(__file__).parents[2] / "runtime" / "measure_program.py"))


@dataclass(frozen=True)
class ExternalProgram(Backend):
    """A program that reads the edges from `{input}`, and writes the transversals to `{output}` or standard output.

    Both files have one set per line, as integers from 1.
    """

    name = "exec"

    command: str

    def __post_init__(self) -> None:
        # `format_spec` returns `_spec` verbatim, instead of formatting `command` as a setting.
        vars(self)["_spec"] = f"{self.name}:{self.command}"
        if "{input}" not in self.command or not shutil.which(self.arguments[0]):
            raise InputError(
                "The backend exec needs an executable program, on PATH or given by its path, and the placeholder "
                f"{{input}}, as in 'exec:shd D_ {{input}} {{output}}', got {self.command!r}."
            )

    @property
    def arguments(self) -> list[str]:
        """The program and its arguments. Quotes group words, but no shell interprets them."""
        try:
            return shlex.split(self.command)
        except ValueError as error:
            raise InputError(f"Cannot parse the command {self.command!r}: {error}.") from None

    def unsupported(self, problem: Problem) -> str | None:
        if problem.max_size is not None or any(problem.part):
            return "size bounds, or required or forbidden items"
        if not (len(problem.edges) and problem.edges.sizes.all()):
            return "an empty edge or no edges, since programs disagree on how a file represents the empty set"
        return find_unsupported_feature(problem) if os.name == "posix" else "anything on Windows"

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        yield self.run(problem.edges, lambda: budget)[0]
        return None

    def run(self, edges: SetFamily, get_budget: Callable[[], Budget]) -> tuple[SetFamily, dict[str, float]]:
        """Return the program's sets, and its own time and memory. `get_budget` is called when the program starts.

        The `partial` of a `LimitError` is the number of lines that the program has written.
        """

        def check_memory(pid: int) -> None:
            check_process_memory(pid, budget)
            budget.check_memory(output_path.stat().st_size if output_path.exists() else 0, "the program's output")

        with tempfile.TemporaryDirectory() as directory:
            input_path, output_path = Path(directory, "input.dat"), Path(directory, "output.dat")
            write_sets(SetFamily(edges.offsets, edges.items, tuple(range(1, len(edges.labels) + 1))), input_path)
            output_path.touch()
            command = [
                argument.replace("{input}", str(input_path)).replace("{output}", str(output_path))
                for argument in self.arguments
            ]
            stdout_path = os.devnull if "{output}" in self.command else str(output_path)
            budget = get_budget()
            with attach_partial_result(lambda _: output_path.read_bytes().count(b"\n") if output_path.exists() else 0):
                process = run_program([*_LAUNCHER, stdout_path, *command], budget, check_memory, MEMORY_POLL_SECONDS)
            exit_code, *usage = [process.returncode] if process.returncode else json.loads(process.stdout)
            if exit_code:
                raise SolverError(
                    f"{command[0]} exited with code {exit_code} and the message {process.stderr.strip()[-200:]!r}."
                )
            transversals = self._parse_output(output_path.read_bytes() if output_path.exists() else b"", edges)
        if not transversals:  # every supported input has a transversal
            raise SolverError(
                f"{command[0]} wrote no set, or deleted the file {{output}}. No shell runs the command, so > does not "
                "redirect. Omit {output} if the program writes to standard output."
            )
        return transversals, dict(zip(("seconds", "cpu_seconds", "peak_bytes"), usage, strict=True))

    def _parse_output(self, text: bytes, edges: SetFamily) -> SetFamily:
        """Parse one set per line. Blank lines are skipped."""
        parsed, vertex_count = parse_integers(text, scan_lines), len(edges.labels)
        if parsed and b"{" not in text and parsed[1].all() and parsed[1].max(initial=0) <= vertex_count:
            return SetFamily.from_codes(parsed[0], parsed[1] - 1, edges.labels)
        words = (match[0].decode(errors="replace") for match in re.finditer(rb"[^ \t\r\n]+", text))
        invalid = next(word for word in words if not re.fullmatch("[1-9][0-9]{0,9}", word) or int(word) > vertex_count)
        raise SolverError(
            f"{self.arguments[0]} wrote {invalid!r:.60}, but its output must have one set per line, as integers from 1 "
            f"to {vertex_count:,}."
        )
