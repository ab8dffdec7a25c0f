"""`python -m benchmarks [TOPIC ...]` prints tables, and saves them as Markdown and JSON in benchmarks/results."""

import argparse
import importlib
import json
import shutil
import sys

from benchmarks.harness import DATA, RESULTS
from fibad_solver.comparison.comparison import describe_environment

TOPICS = (
    "transversals",
    "cut_sets",
    "minimum",
    "pace",
    "incremental",
    "campaigns",
    "solvers",
    "engines",
    "mining",
    "scaling",
    "growth",
    "capped",
    "approximation",
    "paper",
    "certification",
    "large_certificates",
    "itemset_and_cost_certificates",
    "rules",
    "patterns",
    "levelwise",
    "hiding",
    "recommendation",
    "reading",
    "partitioned",
    "writing",
    "commands",
)
PROGRAMS = ("shd", "htcbdd", "DL", "cadical", "lrat-trim", "lcm", "fpmax")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(TOPICS)}. Default: all.")
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"there is no topic {min(unknown)}")
    if not DATA.is_dir():
        parser.error(f"there is no data at {DATA}: set FIBAD_DATA")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        print(f"Not on PATH, so shown as a dash: {', '.join(missing)}.", file=sys.stderr)
    RESULTS.mkdir(exist_ok=True)
    for topic in topics:
        tables = importlib.import_module(f"benchmarks.{topic}").run()
        raw_results = {**describe_environment(), "tables": [table.to_json() for table in tables]}
        (RESULTS / f"{topic}.json").write_text(json.dumps(raw_results, indent=1), encoding="utf-8")
        text = "\n".join(table.to_markdown() for table in tables)
        (RESULTS / f"{topic}.md").write_text(text, encoding="utf-8")
        print(text)


if __name__ == "__main__":
    main()
