"""The `zdd` encoding."""

from fibad_solver.core.problem import Problem
from fibad_solver.diagrams.vertex_order import order_by_frequency
from fibad_solver.diagrams.zdd import TOP, build_zdd
from fibad_solver.sat.encodings.protocol import Claims, Encoding
from fibad_solver.sat.formula import Formula


class ZddEncoding(Encoding):
    """Each selected vertex has a critical edge, expressed on the ZDD of the edges. Linear in that ZDD."""

    def claims(self, problem: Problem) -> Claims:
        return Claims(minimal_models=True, one_model_per_set=True)

    def encode(self, problem: Problem, formula: Formula) -> None:
        diagram, gates = build_zdd(problem.edges, order_by_frequency(problem.edges), formula.budget), _Gates(formula)
        nodes = list(zip((diagram.items + 1).tolist(), diagram.low.tolist(), diagram.high.tolist(), strict=True))

        # Bottom-up: `all_hit[node]` is true if every set of the node contains a selected vertex.
        all_hit = [gates.true, -gates.true]
        for vertex, low, high in nodes[TOP + 1 :]:
            all_hit.append(gates.define_and(all_hit[low], gates.define_or(vertex, all_hit[high])))
        formula.add([all_hit[diagram.root]])

        # Top-down: `is_reached` is true if some path from the root to the node has no selected vertex. That path and an
        # unhit set of the high child form an edge that only the node's vertex can hit.
        unhit_paths: list[list[int]] = [[gates.true] if node == diagram.root else [] for node in range(len(nodes))]
        minimality_clauses = [[-vertex] for vertex in range(1, problem.vertex_count + 1)]
        for node in range(len(nodes) - 1, TOP, -1):
            (vertex, low, high), is_reached = nodes[node], gates.define_or(*unhit_paths[node])
            unhit_paths[low].append(is_reached)
            if high > TOP:
                unhit_paths[high].append(gates.define_and(is_reached, -vertex))
            minimality_clauses[vertex - 1].append(gates.define_and(is_reached, -all_hit[high]))
        formula.extend(minimality_clauses, checked=False)


class _Gates:
    """Tseitin encoding of AND and OR gates as equivalences. A gate that simplifies to a literal gets no variable."""

    def __init__(self, formula: Formula) -> None:
        self._formula, self.true = formula, formula.new_variable()
        formula.add([self.true])

    def define_and(self, *literals: int) -> int:
        inputs = [literal for literal in literals if literal != self.true]
        if -self.true in inputs:
            return -self.true
        if len(inputs) <= 1:
            return inputs[0] if inputs else self.true
        gate = self._formula.new_variable()
        self._formula.extend(
            [*([-gate, literal] for literal in inputs), [gate, *(-literal for literal in inputs)]], checked=False
        )
        return gate

    def define_or(self, *literals: int) -> int:
        return -self.define_and(*(-literal for literal in literals))
