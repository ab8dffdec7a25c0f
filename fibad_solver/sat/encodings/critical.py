"""The `critical` and `ladder` encodings. An edge is *critical* for a selected vertex if it contains no other one."""

from fibad_solver.core.problem import Problem
from fibad_solver.sat.encodings.protocol import Claims, Encoding, add_relaxation_variables, variables_of
from fibad_solver.sat.formula import Formula


class Critical(Encoding):
    """Each selected vertex has a critical edge, so every model is minimal. Linear in the input."""

    handles_delta = True

    def claims(self, problem: Problem) -> Claims:
        # With delta, a vertex with a critical edge may still be redundant, so a model need not be minimal.
        return Claims(minimal_models=not problem.delta or problem.variant != "minimal", one_model_per_set=True)

    def encode(self, problem: Problem, formula: Formula) -> None:
        relaxations = add_relaxation_variables(problem, formula) if problem.delta else []
        weights = problem.weights.tolist()
        # For each vertex: the at-most-one variable of each of its edges, mapped to the weight of that edge.
        incident_edges: list[dict[int, int]] = [{} for _ in range(problem.vertex_count)]
        for index, edge in enumerate(variables_of(problem.edges)):
            formula.add(edge + relaxations[index : index + 1])
            if relaxations:
                formula.extend([[-relaxations[index], -vertex] for vertex in edge], checked=False)
            at_most_one = self.define_at_most_one(edge, formula)
            for vertex in edge:
                incident_edges[vertex - 1][at_most_one] = weights[index]
        for vertex, edges in enumerate(incident_edges, 1):
            formula.add([-vertex, *edges])
            if problem.variant == "delta-free":  # the vertex's critical edges weigh more than delta
                non_critical, bound = [-variable for variable in edges], sum(edges.values()) - problem.delta - 1
                formula.add_at_most(non_critical, bound, weights=edges.values(), only_if=vertex)

    def define_at_most_one(self, edge: list[int], formula: Formula) -> int:
        """Return a new variable that is true if and only if at most one vertex of `edge` is selected."""
        at_most_one = formula.new_variable()
        formula.add_at_most(edge, 1, only_if=at_most_one)
        formula.add_at_most([-vertex for vertex in edge], len(edge) - 2, only_if=-at_most_one)
        return at_most_one


class Ladder(Critical):
    """`critical`, with one ladder of prefix disjunctions per edge instead of two counters."""

    def define_at_most_one(self, edge: list[int], formula: Formula) -> int:
        at_most_one, extra_hits, clauses = formula.new_variable(), [], []
        prefix = edge[0] if edge else 0  # true if a vertex before the current one is selected
        for vertex in edge[1:]:
            extra = formula.new_variable()  # equivalent to `prefix and vertex`
            clauses += [[-extra, prefix], [-extra, vertex], [extra, -prefix, -vertex], [-extra, -at_most_one]]
            extra_hits.append(extra)
            if vertex != edge[-1]:
                previous, prefix = prefix, formula.new_variable()
                clauses += [[prefix, -previous], [prefix, -vertex], [-prefix, previous, vertex]]
        formula.extend([*clauses, [at_most_one, *extra_hits]], checked=False)
        return at_most_one
