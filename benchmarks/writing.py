"""The time to write a large result in each format, and to load it."""

import functools

import fibad_solver as fs
from benchmarks.harness import Table, check_agreement, get_scratch_path, get_transactions_path
from benchmarks.transversals import measure_in_process


def run() -> list[Table]:
    header = ["result", "sets", "text", "CSV", "CSV over text", "save", "load", "load over save", "MB of JSON"]
    table = Table("Writing and loading, seconds", header)
    chess, retail = (fs.read_transactions(get_transactions_path(name)) for name in ("chess", "retail"))
    results = {
        "itemsets of chess at 1,500": fs.frequent_itemsets(chess, min_count=1500),
        "positive border of chess at 600": fs.positive_border(chess, min_count=600),
        "negative border of retail at 88": fs.borders(retail, min_count=88).negative,
    }
    for name, sets in results.items():
        text, csv, save = (
            measure_in_process(functools.partial(fs.write_sets, sets, get_scratch_path(f"out.{extension}")))
            for extension in ("txt", "csv", "json")
        )
        load = measure_in_process(functools.partial(fs.load, get_scratch_path("out.json")))
        check_agreement(name, sets.digest, load.value.digest)
        megabytes = get_scratch_path("out.json").stat().st_size / 1e6
        table.add(
            name, len(sets), text, csv, csv.seconds / text.seconds, save, load, load.seconds / save.seconds, megabytes
        )
    return [table]
