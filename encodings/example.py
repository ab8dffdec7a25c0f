"""A template for an encoding. Run it with `--backend sat:encoding=encodings/example.py:Pairwise`."""

import fibad_solver as fs


class Pairwise(fs.Encoding):
    """Each selected vertex has an edge with no other selected vertex. Quadratic in the edge sizes."""

    def claims(self, problem: fs.Problem) -> fs.Claims:
        return fs.Claims(minimal_models=True)

    def encode(self, problem: fs.Problem, formula: fs.Formula) -> None:
        selectors: dict[int, list[int]] = {vertex: [] for vertex in range(1, problem.vertex_count + 1)}
        for edge in fs.variables_of(problem.edges):
            formula.add(edge)
            for vertex in edge:
                is_critical = formula.new_variable()
                selectors[vertex].append(is_critical)
                for other in edge:
                    if other != vertex:
                        formula.add([-is_critical, -other])
        for vertex, vertex_selectors in selectors.items():
            formula.add([-vertex, *vertex_selectors])


if __name__ == "__main__":
    print(fs.check_encoding(Pairwise()) or "No counterexample.")
