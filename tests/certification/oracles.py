"""Propositional logic by brute force. Imports nothing from the package."""

import itertools
import re

_NUMBER = re.compile(rb"[0-9]{1,18}|-(?=0*[1-9])[0-9]{1,18}")


def parse_proof(text):
    """Return the words of each step, or None if a line is malformed."""
    steps = []
    for line in text.split(b"\n"):
        words = [word for word in re.split(rb"[ \t\r]", line) if word]
        if line.startswith(b"c") or not words:
            continue
        step = [int(word) if _NUMBER.fullmatch(word) else "d" if word == b"d" else None for word in words]
        shape = "".join({None: "?", "d": "d", 0: "0"}.get(word, "-" if str(word)[0] == "-" else "+") for word in step)
        if not re.fullmatch(r"[0+](d|[-+]*0)[-+]*0", shape):
            return None
        steps += step
    return steps


def is_satisfiable(clauses):
    variables = {abs(literal) for clause in clauses for literal in clause}
    models = itertools.product(*((variable, -variable) for variable in variables))
    return any(all(set(model) & set(clause) for clause in clauses) for model in models)


def find_unit_hints(clauses, lemma):
    """Return the ids of the clauses by which unit propagation refutes the lemma's negation, or None."""
    false_literals, hints = set(lemma), []
    while True:
        unassigned = {
            clause_id: set(clause) - false_literals
            for clause_id, clause in clauses.items()
            if not any(-literal in false_literals for literal in clause)
        }
        usable = [clause_id for clause_id in unassigned if len(unassigned[clause_id]) < 2]
        if not usable:
            return None
        hints.append(min(usable, key=lambda clause_id: len(unassigned[clause_id])))
        if not unassigned[hints[-1]]:
            return hints
        false_literals.add(-unassigned[hints[-1]].pop())
