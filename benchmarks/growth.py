"""How the time of each feature grows when one axis of a generated input grows tenfold, and the known slow cases."""

import functools
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import fibad_solver as fs
from benchmarks.harness import DATA, Run, Table, check_agreement, compute_speedup, get_scratch_path
from benchmarks.transversals import measure_in_process

_TIMEOUT = 20
_ROW_COUNT = 20_000
_LIMIT = 2_000
"""The number of transversals that are enumerated, unless it is the axis."""


@dataclass(frozen=True)
class Baskets:
    """Transactions with a threshold, and the untimed results that some features take as input."""

    rows: fs.Transactions
    min_count: int

    @property
    def data(self) -> fs.Transactions:
        """A copy of `rows`, which has no cached properties."""
        return replace(self.rows)

    @functools.cached_property
    def positive(self) -> fs.SetFamily:
        return fs.positive_border(self.rows, min_count=self.min_count)

    @functools.cached_property
    def itemsets(self) -> fs.SetFamily:
        return fs.frequent_itemsets(self.rows, min_count=self.min_count)

    @functools.cached_property
    def target(self) -> object:
        return self.rows.labels[self.rows.item_counts.argmax()]

    @functools.cached_property
    def path(self) -> object:
        fs.write_sets(self.rows, path := get_scratch_path(f"growth_{self.rows.digest[:8]}.dat"))
        return path


def generate_baskets(rows: int = 1, items: int = 1, row_length: int = 1, answers: int = 1) -> Baskets:
    """Generate baskets with each axis multiplied by its argument.

    More items are disjoint copies of the items, each with a share of the rows. Longer rows have more infrequent items.
    More answers come from the highest threshold that gives that many times the frequent itemsets.
    """
    rng, baskets = random.Random(7), fs.synthetic_baskets(rows * _ROW_COUNT, 200, 8, seed=7).to_lists()
    baskets = [
        [item + 1000 * (index % items) for item in basket] + rng.sample(range(10**5, 2 * 10**5), 8 * (row_length - 1))
        for index, basket in enumerate(baskets)
    ]
    data, min_count = fs.as_transactions(baskets), len(baskets) // (200 * items)
    itemset_count = len(fs.frequent_itemsets(data, min_count=min_count))
    if answers > 1:
        min_count = int(fs.frequent_itemsets(data, top=answers * itemset_count).supports.min())
    return Baskets(data, min_count)


_BASKET_FEATURES: dict[str, Callable[[Baskets], object]] = {
    "read_transactions": lambda case: fs.read_transactions(case.path),
    "positive_border": lambda case: fs.positive_border(case.data, min_count=case.min_count),
    "borders": lambda case: fs.borders(case.data, min_count=case.min_count),
    "frequent_itemsets": lambda case: fs.frequent_itemsets(case.data, min_count=case.min_count),
    "closed itemsets": lambda case: fs.frequent_itemsets(case.data, min_count=case.min_count, closed=True),
    "required item": lambda case: fs.frequent_itemsets(case.data, min_count=case.min_count, required=[case.target]),
    "top itemsets": lambda case: fs.frequent_itemsets(case.data, top=len(case.itemsets)),
    "rules": lambda case: fs.rules(case.data, min_count=case.min_count, min_confidence=0.8, max_consequent=1),
    "significant rules": lambda case: fs.rules(
        case.data, min_count=case.min_count, min_confidence=0.8, max_consequent=1, max_p_value=0.05
    ),
    "contrast": lambda case: fs.contrast(case.data, case.target, min_count=case.min_count // 4),
    "match_rows": lambda case: fs.match_rows(case.positive, case.data),
    "sensitive_itemsets": lambda case: fs.sensitive_itemsets(case.data, min_count=case.min_count, min_confidence=0.8),
    "hide": lambda case: fs.hide(case.data, case.positive.take(slice(-3, None)), min_count=case.min_count, effort=0),
    "recommend": lambda case: fs.recommend(case.positive, [case.target]),
    "approximate": lambda case: fs.approximate(case.positive, only="positive"),
    "certify": lambda case: fs.certify(data=case.data, min_count=case.min_count),
    "certify itemsets": lambda case: fs.certify(itemsets=case.itemsets, data=case.data, min_count=case.min_count),
    "write_report": lambda case: fs.write_report(case.itemsets, get_scratch_path("growth.html")),
}


@dataclass(frozen=True)
class Hypergraph:
    edges: fs.SetFamily
    limit: int = _LIMIT

    def list_transversals(self, **options: object) -> fs.SetFamily:
        return fs.transversals(replace(self.edges), limit=self.limit, **options)


def generate_hypergraph(vertices: int = 1, edges: int = 1, edge_length: int = 1, answers: int = 1) -> Hypergraph:
    """Generate a random hypergraph with each axis multiplied by its argument."""
    spec = f"random:n={400 * vertices},m={300 * edges},size={12 * edge_length},seed=7"
    return Hypergraph(fs.generate(spec), answers * _LIMIT)


def _get_incrementally(case: Hypergraph) -> None:
    transversals = fs.IncrementalTransversals([])
    for edge in case.edges:
        transversals.add_edge(edge)
    for _ in range(case.limit // 10):
        next(transversals)


_HYPERGRAPH_FEATURES: dict[str, Callable[[Hypergraph], object]] = {
    "transversals": Hypergraph.list_transversals,
    "required vertex": lambda case: case.list_transversals(required=case.edges.labels[:1]),
    "delta": lambda case: case.list_transversals(delta=2),
    "sat": lambda case: case.list_transversals(backend="sat"),
    "IncrementalTransversals": _get_incrementally,
    "encode": lambda case: fs.encode(replace(case.edges)).text,
}


def _build_path(edge_count: int) -> fs.SetFamily:
    return fs.generate(f"path:n={edge_count + 1}")


def _build_blocks(count: int) -> fs.SetFamily:
    """Return the disjoint union of `count` small random hypergraphs."""
    blocks = [fs.generate(f"random:n=12,m=15,size=3,seed={seed}") for seed in range(count)]
    return fs.as_family(
        [[12 * index + vertex for vertex in edge] for index, block in enumerate(blocks) for edge in block]
    )


def _build_long_row(item_count: int) -> fs.Transactions:
    return fs.as_transactions([*fs.synthetic_baskets(1000, 50, 5, seed=7), range(100, 100 + item_count)])


def _certify_minimum(edges: fs.SetFamily) -> None:
    """Raise `TimeLimitError` if the certificate is inconclusive, which is how `certify_minimum` reports a limit."""
    if fs.certify_minimum(edges, fs.minimum_transversal(edges)).status != "certified":
        raise fs.TimeLimitError("The minimum was not certified.")


_STRUCTURED_CASES: dict[str, tuple[Callable[[int], fs.SetFamily], int, Callable[[fs.SetFamily], object]]] = {
    "`count_transversals`, edges of a path": (_build_path, 1000, fs.count_transversals),
    "`counts_by_size`, edges of a path": (_build_path, 1000, lambda edges: fs.diagram(edges).counts_by_size),
    "`sample`, edges of a path": (_build_path, 1000, lambda edges: fs.diagram(edges).sample(100)),
    "`count_transversals`, components": (_build_blocks, 100, fs.count_transversals),
    "`minimum_transversal`, components": (_build_blocks, 100, fs.minimum_transversal),
    "`certify_minimum`, components": (_build_blocks, 10, _certify_minimum),
    "`max_size=2`, edges of a star": (
        lambda count: fs.as_family([[0, leaf] for leaf in range(1, count)]),
        10_000,
        lambda edges: fs.transversals(edges, max_size=2),
    ),
    "`top=20` itemsets, items of the longest row": (
        _build_long_row,
        2000,
        lambda data: fs.frequent_itemsets(data, top=20),
    ),
}


def measure_axes(
    title: str, generate: Callable[..., object], axes: list[str], features: Mapping[str, Callable]
) -> Table:
    header = ["feature", "seconds", *(f"10x {axis.replace('_', ' ')}" for axis in axes)]
    table, cases = Table(title, header), [generate(), *(generate(**{axis: 10}) for axis in axes)]
    for name, run_feature in features.items():
        base, *grown = (_measure_warm(functools.partial(run_feature, case)) for case in cases)
        table.add(name, base, *(compute_speedup(run, base) for run in grown))
    return table


def measure_structured_cases() -> Table:
    table = Table("Structured inputs", ["job and axis", "size", "seconds", "10x: seconds", "factor"])
    for name, (build, size, run_job) in _STRUCTURED_CASES.items():
        base, grown = (
            _measure_warm(lambda sets=sets, run_job=run_job: run_job(replace(sets)))
            for sets in map(build, (size, 10 * size))
        )
        table.add(name, size, base, grown, compute_speedup(grown, base))
    edges = fs.read_sets(DATA / "small-inputs" / "bounded_count.txt")
    default, zdd = (
        _measure_warm(functools.partial(fs.count_transversals, edges, max_size=199, required=[517], backend=backend))
        for backend in ("default", "zdd")
    )
    check_agreement("bounded_count", default.value, zdd.value)
    table.notes.append(f"A count with a size bound and a required vertex takes {default} s, and {zdd} s with `zdd`.")
    return table


def _measure_warm(work: Callable[[], object]) -> Run:
    """Time `work` after one untimed run, which imports its libraries and computes its cached inputs."""
    first = measure_in_process(work, _TIMEOUT)
    return min(first, measure_in_process(work, _TIMEOUT), key=lambda run: run.seconds) if first.finished else first


def run() -> list[Table]:
    return [
        measure_axes(
            "Growth with the data", generate_baskets, ["rows", "items", "row_length", "answers"], _BASKET_FEATURES
        ),
        measure_axes(
            "Growth with the hypergraph",
            generate_hypergraph,
            ["vertices", "edges", "edge_length", "answers"],
            _HYPERGRAPH_FEATURES,
        ),
        measure_structured_cases(),
    ]
