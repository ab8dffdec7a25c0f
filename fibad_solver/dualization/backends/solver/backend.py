"""The `sat` and `cp-sat` backends: a stack of subproblems, each of which is either split or enumerated by a solver."""

import contextlib
import shutil
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, field, replace
from statistics import median_low
from typing import ClassVar, get_args

from fibad_solver.core.family import SetFamily
from fibad_solver.core.labels import format_label
from fibad_solver.core.problem import Part, Problem
from fibad_solver.dualization.backends.solver.model_check import ModelChecker
from fibad_solver.dualization.backends.solver.split_policy import SplitPolicy, SplitTuning
from fibad_solver.dualization.backends.solver.subproblem import Subproblem, build_subproblem
from fibad_solver.dualization.protocol import Backend, Search
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import (
    InputError,
    SolverError,
    suggest_nearest,
    validate_integer,
    validate_optional_integer,
    wrap_user_errors,
)
from fibad_solver.runtime.specs import get_spec_parameters, parse_setting
from fibad_solver.runtime.workers import WorkerKind
from fibad_solver.sat.encodings.protocol import (
    ERROR_PREFIX,
    Claims,
    Encoding,
    EncodingLike,
    build_formula,
    get_claims,
    iter_clause_chunks,
    make_encoding,
)
from fibad_solver.sat.formula import Formula, iter_dimacs_lines
from fibad_solver.sat.solvers.cardinality import Cardinality, convert_to_cnf, estimate_cnf_size
from fibad_solver.sat.solvers.cp_sat import CpSatEnumerator, CpSatLoop, build_program, format_parameters
from fibad_solver.sat.solvers.dimacs_program import ProgramLoop, validate_program
from fibad_solver.sat.solvers.enumeration import (
    BlockingLoop,
    ModelEnumerator,
    build_exact_blocking_clause,
)
from fibad_solver.sat.solvers.sat import NATIVE_CARDINALITY, IncrementalSolver, SatLoop, SolverName
from fibad_solver.sat.solvers.sat_options import OPTION_TYPES

_FIRST_BATCH_SIZE = 16
"""Keeps the latency low for a small `limit`. Later batches double in size."""
_BYTES_PER_BLOCKING_LITERAL = 16
"""Includes the clauses that the solver learns from the blocking clause."""
_BYTES_PER_RETAINED_LITERAL = 160
"""The peak memory per blocking literal across a split. The clause is reloaded as a list of Python integers, while the
subproblems on the stack still store their `emitted` sets."""
_MAX_INLINE_LITERALS = 1_000_000
"""A larger formula is not solved in the calling thread, where a few conflicts could delay Ctrl-C and the deadline."""
_MAX_INT32 = 2**31 - 1
_PART_EDGES_PREFIX = "part_edges/"
"""The statistic `part_edges/N` counts the subproblems with N edges, so that workers' histograms merge by addition."""


@dataclass(frozen=True)
class SolverBackend(Backend):
    """A backend whose every solution is a solver's model, or a subset of one."""

    tuning: ClassVar[SplitTuning] = SplitTuning()

    encoding: EncodingLike | None = None
    """The default is the fastest encoding that supports the problem."""
    split: bool | int | None = None
    """`off` gives the input to one solver. A number splits a subproblem after that many models. None means `on`."""
    part_size: int | None = None
    """Split a subproblem before solving it if the sum of its edge sizes exceeds this."""
    seed: int | None = field(default=None, kw_only=True)
    """Perturbs the vertex order, and seeds a randomized solver."""
    options: Mapping[str, object] = field(default_factory=dict, kw_only=True, hash=False)
    """The solver's own options. A spec lists them among the other settings."""

    def __post_init__(self) -> None:
        if self.encoding is not None:
            make_encoding(self.encoding)
        if not isinstance(self.split, bool | None):
            validate_integer(self.split, "split", 1)
        if validate_optional_integer(self.part_size, "part_size", 1) and self.split is False:
            raise InputError("part_size cannot be combined with split=off.")
        if (validate_optional_integer(self.seed, "seed", 0) or 0) > _MAX_INT32:
            raise InputError(f"seed must be at most {_MAX_INT32}, got {self.seed}.")

    @property
    def workers(self) -> WorkerKind | None:
        return None if self.split is False else "processes"

    @abstractmethod
    def select_encoding(self, problem: Problem) -> Encoding:
        """Return the `encoding` setting, or the default for `problem`."""

    @abstractmethod
    def create_enumerator(self, formula: Formula, claims: Claims, problem: Problem, budget: Budget) -> ModelEnumerator:
        """Load the result of `convert_formula` into a new solver."""

    @abstractmethod
    def format_formula(self, formula: Formula, problem: Problem) -> str:
        """Return the result of `convert_formula` in the solver's file format."""

    def convert_formula(self, formula: Formula) -> Formula:
        """Rewrite the constraints that the solver does not accept."""
        return formula

    def unsupported(self, problem: Problem) -> str | None:
        encoding = self.select_encoding(problem)
        with wrap_user_errors(ERROR_PREFIX, SolverError):
            return encoding.unsupported(problem)

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        policy = SplitPolicy(
            self.tuning,
            is_enabled=self.split is not False and problem.costs is None,  # ordering by cost needs a single solver
            max_models=None if isinstance(self.split, bool) else self.split,
            max_part_size=self.part_size,
            max_literals_in_memory=budget.memory_limit / _BYTES_PER_RETAINED_LITERAL,
        )
        encoding, stack = self.select_encoding(problem), [build_subproblem(problem, part, self.seed, budget)]
        while stack:
            budget.check()
            start_time = time.perf_counter()
            subproblem = stack.pop().propagate(self.tuning.max_subset_tests)
            enumerator = subproblem and self._load_solver(subproblem, encoding, policy, budget)
            budget.statistics["encoding_seconds"] += time.perf_counter() - start_time
            if subproblem and enumerator:
                stack += yield from _enumerate_solutions(subproblem, enumerator, policy, budget)
            elif subproblem:
                stack += policy.split(subproblem, budget)
            if budget.is_time_slice_over:
                break
        return [subproblem.to_part() for subproblem in stack]

    def _load_solver(
        self, subproblem: Subproblem, encoding: Encoding, policy: SplitPolicy, budget: Budget
    ) -> ModelEnumerator | None:
        """Encode a subproblem and start its solver. Return None if the policy splits the subproblem instead."""
        if policy.is_too_large(subproblem):
            return None
        problem, statistics = subproblem.problem, budget.statistics
        formula = build_formula(problem, encoding, budget)
        policy.expansion_ratio = (1 + estimate_cnf_size(formula)) / (1 + subproblem.size)
        if policy.is_too_large(subproblem):
            return None
        claims = get_claims(encoding, problem)
        # A free set can be a subset of another, so its blocking clause must exclude that set alone.
        blocks_supersets = subproblem.input_problem.variant != "free"
        for clauses in iter_clause_chunks(subproblem.renumber_sets(subproblem.emitted), budget, sign=-1):
            exact_clauses = (build_exact_blocking_clause(clause, formula.vertex_count) for clause in clauses)
            formula.extend(clauses if blocks_supersets else list(exact_clauses), checked=False)
        formula = self.convert_formula(formula)
        enumerator = self.create_enumerator(formula, claims, problem, budget)
        enumerator.blocks_supersets = blocks_supersets
        enumerator.has_minimal_models |= claims.minimal_models
        statistics["parts"] += 1
        statistics[f"{_PART_EDGES_PREFIX}{len(problem.edges)}"] += 1
        statistics["variables"] += formula.variable_count
        statistics["clauses"] += len(formula.clauses) + len(formula.at_most)
        return enumerator

    def _validate_option_names(self, known_names: Collection[str]) -> None:
        """Reject an option that the solver does not have. It may also be a misspelt setting."""
        if unknown := [name for name in self.options if name not in known_names]:
            settings = list(get_spec_parameters(type(self)))
            raise InputError(
                f"The backend {self.name} has no setting {unknown[0]!r}, and {getattr(self, 'solver', 'CP-SAT')} has "
                f"no such option.{suggest_nearest(unknown[0], (*settings, *known_names))} "
                f"The settings are: {', '.join(settings)}."
            )


@dataclass(frozen=True)
class Sat(SolverBackend):
    """An incremental SAT solver with blocking clauses, through PySAT, or any DIMACS program."""

    name = "sat"

    solver: SolverName | str = "minisat-gh"
    """One of PySAT's solvers, or the name or path of a program."""
    cardinality: Cardinality = "seqcounter"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cardinality == "native" and self.solver not in NATIVE_CARDINALITY:
            raise InputError(f"cardinality=native needs one of the solvers {', '.join(NATIVE_CARDINALITY)}.")
        if not self._command:
            self._parse_options()
        elif shutil.which(self._command[0]):
            validate_program(self._command)
        else:
            raise InputError(
                f"There is no solver or program {self.solver!r}. Choose from: {', '.join(get_args(SolverName))}, or "
                "name a program on PATH. Options are separate settings, as in solver=cadical195,chrono=0."
            )

    def select_encoding(self, problem: Problem) -> Encoding:
        return make_encoding(self.encoding or ("ladder" if problem.variant == "free" else "cover"))

    def unsupported(self, problem: Problem) -> str | None:
        if self._command and problem.costs is not None:
            return "smallest or cheapest first with a program as the solver"
        return super().unsupported(problem)

    def convert_formula(self, formula: Formula) -> Formula:
        return convert_to_cnf(formula, self.cardinality, formula.budget)

    def create_enumerator(self, formula: Formula, claims: Claims, problem: Problem, budget: Budget) -> ModelEnumerator:
        if self._command:
            return ProgramLoop(formula, self._command, budget)
        if self.solver == "minisat-gh" and problem.costs is None and formula.literal_count <= _MAX_INLINE_LITERALS:
            return IncrementalSolver(formula, self.solver, budget)
        return SatLoop(formula, self.solver, budget, _get_variable_costs(problem) or None, self._parse_options())

    def format_formula(self, formula: Formula, problem: Problem) -> str:
        lines = iter_dimacs_lines(formula, map(format_label, problem.edges.labels), _get_variable_costs(problem))
        return "".join(f"{line}\n" for line in lines)

    @property
    def _command(self) -> tuple[str, ...]:
        """The command line of an external solver. It is empty for a PySAT solver."""
        flags = (f"--{name}={value}" for name, value in self.options.items())
        return () if self.solver in get_args(SolverName) else (str(self.solver), *flags)

    def _parse_options(self) -> dict[str, object]:
        """Return the typed options of a PySAT solver, with the seed if the solver has one."""
        types = OPTION_TYPES.get(self.solver, {})
        self._validate_option_names(types)
        values = {key: parse_setting(str(text), types[key], f"The option {key}") for key, text in self.options.items()}
        for key, value in values.items():
            if not abs(value) <= _MAX_INT32:
                raise InputError(f"The option {key} must be from {-_MAX_INT32} to {_MAX_INT32}, got {value}.")
        if self.seed is not None and "seed" in types:
            values["seed"] = self.seed
        if self.seed is not None and "rnd-freq" in types:
            values["rnd-seed"] = self.seed + 1  # with the seed 0, Glucose's generator returns only 0
        return values


@dataclass(frozen=True)
class CpSat(SolverBackend):
    """OR-Tools' CP-SAT, with its native enumeration wherever the encoding allows that."""

    name = "cp-sat"
    # CP-SAT copies and checks its entire model for each solution, so it needs smaller subproblems than `sat`.
    tuning = SplitTuning(formula_literals_per_vertex=120, blocking_literals_per_vertex=200, min_density=1 / 50)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.options:  # otherwise OR-Tools is not imported until the search starts
            self._format_parameters()

    def select_encoding(self, problem: Problem) -> Encoding:
        if problem.variant == "free" or (problem.variant == "delta-free" and problem.costs is None):
            return make_encoding(self.encoding or "critical")
        return make_encoding(self.encoding or ("cover" if problem.delta or problem.costs is not None else "zdd"))

    def create_enumerator(self, formula: Formula, claims: Claims, problem: Problem, budget: Budget) -> ModelEnumerator:
        if claims.minimal_models and claims.one_model_per_set and problem.costs is None:
            return CpSatEnumerator(formula, budget, self._format_parameters())
        return CpSatLoop(formula, budget, _get_variable_costs(problem), self._format_parameters())

    def format_formula(self, formula: Formula, problem: Problem) -> str:
        proto = build_program(formula, formula.budget, _get_variable_costs(problem)).proto
        for variable, label in zip(proto.variables, problem.edges.labels, strict=False):
            variable.name = str(label)
        return str(proto)

    def _format_parameters(self) -> str:
        seed = {} if self.seed is None else {"random_seed": self.seed}
        return format_parameters({**seed, **self.options}, self._validate_option_names)


def compute_median_part_edges(statistics: Mapping[str, float]) -> int | None:
    """Return the median number of edges of the subproblems that were given to a solver, or None if there were none."""
    histogram = Counter(
        {
            int(key.removeprefix(_PART_EDGES_PREFIX)): int(count)
            for key, count in statistics.items()
            if key.startswith(_PART_EDGES_PREFIX)
        }
    )
    return median_low(histogram.elements()) if histogram else None


def _enumerate_solutions(
    subproblem: Subproblem, enumerator: ModelEnumerator, policy: SplitPolicy, budget: Budget
) -> Generator[SetFamily, None, list[Subproblem]]:
    """Yield the solutions among one solver's models. If the model quota runs out, split and return the subproblems."""
    checker = ModelChecker(subproblem)
    enumerator.shrink = None if enumerator.has_minimal_models else checker.shrink_model
    batches = [subproblem.emitted]
    model_count, literal_count, quota = 0, 0, 0.0
    with contextlib.closing(enumerator):
        while not enumerator.is_exhausted and (
            quota := quota or policy.compute_model_quota(subproblem, model_count, literal_count)
        ):
            models = enumerator.find_models(int(min(quota, _FIRST_BATCH_SIZE + budget.statistics["models"])))
            sets, solutions = checker.check_models(models)
            model_count, quota = model_count + len(models), quota - len(models)
            literal_count += (
                sum(map(len, models)) if enumerator.blocks_supersets else len(models) * enumerator.vertex_count
            )
            budget.statistics["models"] += len(models)
            if policy.is_enabled:
                batches.append(sets)
            # With `split=N`, or without splitting, `policy` does not bound the memory of the blocking clauses.
            if policy.max_models if policy.is_enabled else isinstance(enumerator, BlockingLoop):
                byte_count = literal_count * _BYTES_PER_BLOCKING_LITERAL
                hint = "Use --limit, or use splitting and stream (--stream) or count (--count) the transversals."
                budget.check_memory(byte_count, "the blocking clauses", hint)
            yield solutions
    policy.record_run(subproblem, model_count, literal_count, has_overflowed=not enumerator.is_exhausted)
    if enumerator.is_exhausted:
        return []
    return policy.split(replace(subproblem, emitted=SetFamily.concatenate(batches, subproblem.edges.labels)), budget)


def _get_variable_costs(problem: Problem) -> dict[int, int] | None:
    return None if problem.costs is None else dict(enumerate(problem.costs.tolist(), 1))
