"""DIMACS, LRAT and DRAT as text, in chunks. The checker sees only the numbers, so this is not trusted."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import IO

import numpy as np
import orjson

from fibad_solver.certification.checker.claim import ProofError
from fibad_solver.certification.checker.proof import DELETE, GapFormula
from fibad_solver.kernels.primitives import Bytes, Counts, as_unsigned, kernel
from fibad_solver.runtime.budget import Budget

DIMACS_LISTS_PER_LINE, LRAT_LISTS_PER_LINE = 1, 2
"""Number of zero-terminated lists in a line: a clause, and in LRAT also its hints."""

_BYTES_PER_CHUNK, _LITERALS_PER_CHUNK = 1 << 19, 1 << 17
"""A chunk of either size fits in the CPU cache."""
_NEWLINE, _SPACE, _TAB, _RETURN, _MINUS, _DIGIT_ZERO, _DELETION, _COMMENT = b"\n \t\r-0dc"
_MAX_DIGITS = 18
"""A number of this length cannot overflow, or equal `DELETE`."""
_DRAT_LEMMA = re.compile(rb"\s*(-?[1-9][0-9]{0,9}\s+)*0\s*")


def iter_proof_chunks(file: IO[bytes], budget: Budget) -> Iterator[np.ndarray]:
    """Yield the numbers of a proof in chunks of complete lines. A malformed line raises `ProofError`."""
    line_count = 0
    while text := file.read(_BYTES_PER_CHUNK):
        # A line needs about 16 bytes of memory per character.
        text += file.readline(budget.memory_limit // 16 + 1)
        budget.check_memory(16 * (len(text) - _BYTES_PER_CHUNK), "one line of the proof")
        text = text.removesuffix(b"\n") + b"\n"
        numbers = np.empty(len(text) // 2 + 1, np.int64)
        count, error_position = _parse_lines(np.frombuffer(text, np.uint8), numbers)
        line_count += text.count(b"\n", 0, None if error_position < 0 else error_position)
        if error_position >= 0:
            raise ProofError(f"line {line_count + 1:,} is not a step of a proof")
        budget.report_progress("lines of the proof", line_count)
        yield numbers[:count]


def format_chunk(numbers: np.ndarray, lists_per_line: int) -> bytes:
    """Format clauses or proof steps as lines of text."""
    # A JSON array has the right digits. Its commas and its closing bracket become the separators.
    text = np.frombuffer(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)[1:].copy()
    separators = np.append(np.flatnonzero(text == ord(",")), len(text) - 1)
    list_ends = np.flatnonzero((numbers == 0) | (numbers == DELETE))
    text[separators], text[separators[list_ends[lists_per_line - 1 :: lists_per_line]]] = _SPACE, _NEWLINE
    return text.tobytes().replace(b"%d" % DELETE, b"d") if len(numbers) else b""


def iter_dimacs_chunks(formula: GapFormula, labels: tuple[Hashable, ...] | None, budget: Budget) -> Iterator[bytes]:
    """Yield the formula in DIMACS. With `labels`, it starts with a comment per variable that names its item."""
    for variable, label in enumerate([labels[item] for item in formula.items.tolist()] if labels else [], 1):
        yield f"c variable {variable} is {json.dumps(label)}\n".encode()
    yield f"p cnf {formula.variable_count} {formula.clause_count}\n".encode()
    clauses_per_chunk = (
        _LITERALS_PER_CHUNK * formula.clause_count // (len(formula.literals) + formula.clause_count + 1) + 1
    )
    for start in range(0, formula.clause_count, clauses_per_chunk):
        budget.check()
        ends = formula.offsets[start : start + clauses_per_chunk + 1]
        yield format_chunk(
            np.insert(formula.literals[ends[0] : ends[-1]], ends[1:] - ends[0], 0), DIMACS_LISTS_PER_LINE
        )


def convert_drat_to_lrat(lines: Iterable[bytes], formula: GapFormula, budget: Budget) -> Iterator[np.ndarray]:
    """Yield each lemma of a version 1 proof with the clauses that derive it by unit propagation. Ignore deletions."""
    clauses, watches = [frozenset[int]()], defaultdict[int, set[int]](set)

    def add_clause(literals: list[int]) -> None:
        """Watch two literals. A shorter clause is watched by 0, a literal that is always false."""
        for literal in [*literals, 0][:2]:
            watches[literal].add(len(clauses))
        clauses.append(frozenset(literals))

    for start, end in itertools.pairwise(formula.offsets):
        add_clause(formula.literals[start:end].tolist())
    for number, line in enumerate(itertools.chain(lines, [b"0"]), 1):
        budget.report_progress("lines of the proof", number)
        if line.strip()[:1] not in b"cd":
            if not _DRAT_LEMMA.fullmatch(line):
                raise ProofError(f"line {number:,} is not a step of a proof")
            lemma = list(dict.fromkeys(map(int, line.split()[:-1])))
            yield np.array([len(clauses), *lemma, 0, *_propagate(lemma, clauses, watches), 0])
            add_clause(lemma)


def _propagate(lemma: list[int], clauses: list[frozenset[int]], watches: dict[int, set[int]]) -> Iterator[int]:
    """Falsify `lemma`, and yield the ids of the clauses that become unit, followed by that of the first conflict."""
    trail, false_literals = [0, *lemma], set(lemma)
    for false_literal in trail:
        for clause_id in sorted(watches[false_literal]):
            literals = clauses[clause_id] - false_literals
            if len(literals) > 1:
                watches[false_literal].remove(clause_id)
                watches[next(other for other in literals if clause_id not in watches[other])].add(clause_id)
            elif not literals:
                yield clause_id
                return
            elif (negation := -min(literals)) not in false_literals:
                yield clause_id
                trail.append(negation)
                false_literals.add(negation)


@kernel
def _parse_lines(text: Bytes, numbers: Counts) -> tuple[int, int]:
    """Parse lines into `numbers`, skipping comments. Return their count, and the position of an invalid byte or -1.

    A line is an id and two zero-terminated lists, or an id, a `d` and one list.
    `text` ends with a newline, which terminates the inner loops. `numbers` has an entry per two bytes of `text`.
    """
    count = position = 0
    while position < len(text):
        is_comment, line_start, remaining_list_count = text[position] == _COMMENT, count, LRAT_LISTS_PER_LINE
        while text[as_unsigned(position)] != _NEWLINE:
            if is_comment or text[as_unsigned(position)] in (_SPACE, _TAB, _RETURN):
                position += 1
                continue
            is_negative, is_id, value = text[as_unsigned(position)] == _MINUS, count == line_start, 0
            if text[as_unsigned(position)] == _DELETION and count == line_start + 1:
                position, value, remaining_list_count = position + 1, DELETE, 1
            else:
                start = position = position + is_negative
                while 0 <= text[as_unsigned(position)] - _DIGIT_ZERO <= 9 and position - start < _MAX_DIGITS:
                    position, value = position + 1, 10 * value + text[as_unsigned(position)] - _DIGIT_ZERO
                if position == start or (is_negative and (is_id or not value)):
                    return count, position
            if not remaining_list_count or text[as_unsigned(position)] not in (_SPACE, _TAB, _RETURN, _NEWLINE):
                return count, position
            numbers[as_unsigned(count)], count = -value if is_negative else value, count + 1
            remaining_list_count -= not value and not is_id
        if remaining_list_count and count > line_start:
            return count, position
        position += 1
    return count, -1
