"""The `cover` encoding."""

from fibad_solver.core.problem import Problem
from fibad_solver.sat.encodings.protocol import Claims, Encoding, add_relaxation_variables, iter_clause_chunks
from fibad_solver.sat.formula import Formula


class Cover(Encoding):
    """One clause per edge. Minimality comes from false phases, or from shrinking each model."""

    handles_delta = True

    def claims(self, problem: Problem) -> Claims:
        return Claims(one_model_per_set=not problem.delta)

    def encode(self, problem: Problem, formula: Formula) -> None:
        relaxations = iter(add_relaxation_variables(problem, formula) if problem.delta else ())
        for edges in iter_clause_chunks(problem.edges, formula.budget):
            formula.extend([(*edge, next(relaxations)) for edge in edges] if problem.delta else edges, checked=False)
