"""Encodings that are wrong in known ways."""

from dataclasses import replace

import fibad_solver as fs
from fibad_solver.sat.encodings.critical import Critical


class ClausePerEdge(fs.Encoding):
    def encode(self, problem, formula):
        for edge in fs.variables_of(problem.edges):
            formula.add(edge)


class DropsVertexOfLongEdge(fs.Encoding):
    def encode(self, problem, formula):
        for edge in fs.variables_of(problem.edges):
            formula.add(edge[:-1] if len(edge) >= 9 else edge)


class FalseMinimalityClaim(ClausePerEdge):
    def claims(self, problem):
        return fs.Claims(minimal_models=True)


class FalseUniquenessClaim(ClausePerEdge):
    def claims(self, problem):
        return fs.Claims(one_model_per_set=True)

    def encode(self, problem, formula):
        super().encode(problem, formula)
        formula.new_variable()


class DropsEdges(fs.Encoding):
    def __init__(self, kept_count=4):
        self.kept_count = kept_count

    def encode(self, problem, formula):
        formula.extend(list(fs.variables_of(problem.edges))[: self.kept_count])


class OffByOneBound(ClausePerEdge):
    def encode(self, problem, formula):
        super().encode(problem, formula)
        if problem.max_size:
            formula.add_at_most(range(1, problem.vertex_count + 1), problem.max_size - 1)


class MisreadsRequired(ClausePerEdge):
    def encode(self, problem, formula):
        super().encode(problem, formula)
        formula.extend([[vertex] for vertex in problem.part.required if vertex])


class FreeForDeltaFree(Critical):
    def encode(self, problem, formula):
        super().encode(replace(problem, variant="free"), formula)


class TruncatesAtMostOne(Critical):
    def define_at_most_one(self, edge, formula):
        return super().define_at_most_one(edge[:20], formula)


class UsesUndeclaredVariable(ClausePerEdge):
    def encode(self, problem, formula):
        super().encode(problem, formula)
        formula.add([problem.vertex_count + 1])  # undeclared


class RaisesInClaims(ClausePerEdge):
    def claims(self, problem):
        return fs.Claims(minimal_models=len(problem.edges) > 1 and 1 / 0)  # crashes


class ReturnsNoClaims(ClausePerEdge):
    def claims(self, problem):
        fs.Claims()


class SupportsNothing(ClausePerEdge):
    def unsupported(self, problem):
        return "anything"


class ExponentialSize(ClausePerEdge):
    def encode(self, problem, formula):
        super().encode(problem, formula)
        formula.reserve(2**problem.vertex_count)
