"""Every feature through the library and through the command, on a small and a large input."""

from collections.abc import Callable

import fibad_solver as fs
from benchmarks.harness import Table, get_scratch_path, get_transactions_path, measure_program
from benchmarks.suite import get_hypergraph_path
from benchmarks.transversals import measure_in_process

# Thresholds that no other topic uses.
_SIZES = {"small": ("mushroom", 1900, "win400"), "large": ("retail", 300, "win3200")}


def build_jobs(name: str, count: int, hypergraph: str) -> dict[str, tuple[Callable[[], object], list[object]]]:
    """Return, for each feature, its library call and its command line."""
    path, edges, output = get_transactions_path(name), get_hypergraph_path(hypergraph), get_scratch_path("out.txt")
    saved, sensitive, proof = (
        get_scratch_path(f"{name}.json"),
        get_scratch_path(f"{name}_sensitive.txt"),
        get_scratch_path(f"{name}_proof"),
    )
    data = [path, "--min-count", count]

    def read_data() -> fs.Transactions:
        return fs.read_transactions(path)

    exact = fs.borders(read_data(), min_count=count)
    fs.save(exact, saved)
    fs.write_sets(exact.positive.take(slice(-5, None)), sensitive)
    fs.certify(exact, read_data(), save_to=proof)
    basket = exact.positive.to_lists()[-1][:2]
    threshold = {"min_count": count}
    return {
        "borders": (
            lambda: fs.save(fs.borders(read_data(), **threshold), output),
            [*data, "-o", get_scratch_path("out.json")],
        ),
        "approximate": (lambda: fs.approximate(fs.load(saved)), [saved]),
        "transversals": (lambda: fs.write_sets(fs.transversals(fs.read_sets(edges)), output), [edges, "-o", output]),
        "minimum": (lambda: fs.minimum_transversal(fs.read_sets(edges)), [edges]),
        "sweep": (lambda: fs.sweep(read_data(), min_count=[2 * count, count]), [*data, "--min-count", 2 * count]),
        "certify": (lambda: fs.certify(fs.load(saved), read_data()), [path, "--result", saved]),
        "verify": (lambda: fs.verify(proof, read_data()), [proof, path]),
        "itemsets": (
            lambda: fs.write_sets(fs.frequent_itemsets(read_data(), **threshold), output),
            [*data, "-o", output],
        ),
        "rules": (
            lambda: fs.write_rules(fs.rules(read_data(), min_confidence=0.95, **threshold), output),
            [*data, "--min-confidence", 0.95, "-o", output],
        ),
        "contrast": (
            lambda: fs.write_patterns(fs.contrast(read_data(), basket[0], **threshold), output),
            [*data, "--target", basket[0], "-o", output],
        ),
        "sensitive": (
            lambda: fs.write_sets(fs.sensitive_itemsets(read_data(), min_confidence=0.9, **threshold), output),
            [*data, "--min-confidence", 0.9, "-o", output],
        ),
        "hide": (
            lambda: fs.hide(read_data(), fs.read_sets(sensitive), **threshold),
            [*data, "--sensitive", sensitive, "-o", output],
        ),
        "recommend": (lambda: fs.recommend(fs.load(saved), basket), [saved, *basket]),
        "encode": (lambda: output.write_text(fs.encode(fs.read_sets(edges)).text), [edges, "-o", output]),
        "compare": (lambda: fs.compare(fs.read_sets(edges), ["mmcs"]), [edges, "--backend", "mmcs"]),
        "report": (
            lambda: fs.write_report(fs.load(saved), get_scratch_path("out.html")),
            [saved, "-o", get_scratch_path("out.html")],
        ),
    }


def run() -> list[Table]:
    header = [f"{size}: {interface}" for size in _SIZES for interface in ("library", "command")]
    table = Table("Every feature, seconds", ["feature", *header])
    small, large = (build_jobs(*inputs) for inputs in _SIZES.values())
    for feature in small:
        cells = []
        for call, arguments in (small[feature], large[feature]):
            cells += [measure_in_process(call), measure_program("fibad", feature, *arguments)]
        table.add(f"`{feature}`", *cells)
    table.notes += [
        f"{size.capitalize()}: {name} at count {count:,}, or {edges}." for size, (name, count, edges) in _SIZES.items()
    ]
    return [table]
