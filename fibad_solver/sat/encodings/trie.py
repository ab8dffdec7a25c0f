"""The `trie` encoding."""

from os.path import commonprefix

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Problem
from fibad_solver.sat.encodings.protocol import Encoding, add_relaxation_variables, variables_of
from fibad_solver.sat.formula import Formula


class Trie(Encoding):
    """Edges share their common vertices through a prefix tree, which shortens long, nearly equal clauses."""

    handles_delta = True

    def encode(self, problem: Problem, formula: Formula) -> None:
        relaxations = add_relaxation_variables(problem, formula) if problem.delta else []
        by_degree = np.argsort(-problem.edges.item_counts, kind="stable")
        ranked = SetFamily.from_codes(problem.edges.offsets, problem.edges.items, np.argsort(by_degree).tolist())
        variable_by_rank = [0, *(by_degree + 1).tolist()]
        paths = sorted((path, edge_index) for edge_index, path in enumerate(variables_of(ranked)))

        # The branching nodes on the current path, as (depth, [variable]). The variable implies that a vertex between
        # the root and the node is selected. A node's clause is added when it is popped. The root has no variable.
        stack: list[tuple[int, list[int]]] = [(0, [])]

        def build_prefix_clause(path: list[int], depth: int) -> list[int]:
            node_depth, node_variables = stack[-1]
            return node_variables + [variable_by_rank[rank] for rank in path[node_depth:depth]]

        for position, (path, edge_index) in enumerate(paths, 1):
            next_path = paths[position][0] if position < len(paths) else []
            common_depth = len(commonprefix([path, next_path]))  # noqa: RUF071 (these are lists, not file paths)
            if common_depth > stack[-1][0]:
                stack.append((common_depth, [formula.new_variable()]))
            formula.add(build_prefix_clause(path, len(path)) + relaxations[edge_index : edge_index + 1])
            while stack[-1][0] > common_depth:
                depth, (node_variable,) = stack.pop()
                if stack[-1][0] < common_depth:
                    stack.append((common_depth, [formula.new_variable()]))
                formula.add([-node_variable, *build_prefix_clause(path, depth)])
