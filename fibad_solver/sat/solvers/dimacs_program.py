"""The adapter for an external SAT solver that reads a DIMACS file and prints the SAT competition's output format."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import InputError, LimitError, SolverError
from fibad_solver.runtime.workers import run_program
from fibad_solver.sat.formula import Formula, iter_dimacs_lines
from fibad_solver.sat.solvers.enumeration import BlockingLoop, Model

_VALIDATION_TIMEOUT_SECONDS = 10


class ProgramLoop(BlockingLoop):
    """Runs the program once per model, on the formula and all blocking clauses so far."""

    def __init__(self, formula: Formula, command: Sequence[str], budget: Budget) -> None:
        super().__init__(formula.vertex_count, budget)
        self._command, self._formula = command, formula
        self._add_clause = formula.add
        self._program_budget = budget.create_worker_budget()  # a copy, which `_interrupt` cancels

    def _solve(self) -> Model | None:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "formula.cnf")
            path.write_text("".join(f"{line}\n" for line in iter_dimacs_lines(self._formula, (), None)))
            process = run_program([*self._command, str(path)], self._program_budget)
        lines = [line.split() for line in process.stdout.splitlines()]
        if ["s", "UNSATISFIABLE"] in lines:
            self.is_exhausted = True
            return None
        if ["s", "SATISFIABLE"] not in lines:
            last_line = (process.stderr.strip() or process.stdout.strip() or "(none)").splitlines()[-1]
            raise SolverError(
                f"{self._command[0]} printed neither `s SATISFIABLE` nor `s UNSATISFIABLE`. Last output: {last_line}"
            )
        values = {token for tokens in lines if tokens[:1] == ["v"] for token in tokens}
        true_literals = {
            variable if str(variable) in values else -variable
            for variable in range(1, self._formula.variable_count + 1)
        }
        if any(map(true_literals.isdisjoint, self._formula.clauses)):
            raise SolverError(f"The `v` lines of {self._command[0]} are not a model of the formula.")
        return [-variable for variable in range(1, self.vertex_count + 1) if variable in true_literals]

    def _interrupt(self) -> None:
        self._program_budget.cancel()


@functools.cache
def validate_program(command: tuple[str, ...]) -> None:
    """Raise `InputError` if `command` cannot solve a formula with one variable, as happens with a misspelt option."""
    formula = Formula(1)
    formula.add([1])
    try:
        if not ProgramLoop(formula, command, Budget(time_limit=_VALIDATION_TIMEOUT_SECONDS)).find_models(1):
            raise SolverError("It found no model of a satisfiable formula.")
    except (SolverError, LimitError) as error:
        Budget().check()  # the caller's own time limit is not the program's failure
        raise InputError(f"`{' '.join(command)} FILE` does not work as a SAT solver. {error}") from None
