import shlex
import shutil
import sys

import pytest

import fibad_solver as fs
from tests.comparison.fakes import EDGES
from tests.comparison.test_compare import wait_for_exit

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="exec needs POSIX")

BRUTE_FORCE = """
import itertools, sys
edges = [set(line.split()) for line in open(sys.argv[1])]
vertices, transversals = sorted(set().union(*edges), reverse=True), []
with open(sys.argv[2], "w") if sys.argv[2:] else sys.stdout as output:
    for size in range(len(vertices) + 1):
        for members in itertools.combinations(vertices, size):
            if all(edge & set(members) for edge in edges) and not any(map(set(members).issuperset, transversals)):
                transversals.append(members)
                print(*members, file=output)
"""


def build_spec(code, *arguments):
    return "exec:" + shlex.join([sys.executable, "-S", "-c", code, "{input}", *map(str, arguments)])


@pytest.mark.parametrize("arguments", [[], ["{output}"], ["{output}", "a=b,c; $(false) > x"]])
def test_program_is_a_backend(arguments):
    assert fs.transversals(EDGES, backend=build_spec(BRUTE_FORCE, *arguments)) == fs.transversals(EDGES)


@pytest.mark.skipif(not shutil.which("shd"), reason="shd is not on PATH")
def test_shd_agrees():
    edges = fs.generate("random:n=30,m=40,p=0.5")
    assert fs.transversals(edges, backend="exec:shd D_ {input} {output}") == fs.transversals(edges)


def test_comparison_measures_the_program_and_checks_its_answers():
    programs = {
        "small": build_spec(BRUTE_FORCE),
        "large": build_spec(f"import time; data = b'x' * 200_000_000; time.sleep(0.3)\n{BRUTE_FORCE}"),
        "wrong": build_spec("print('1 3\\n\\n3 2')"),
    }
    result = fs.compare(EDGES, programs)
    small, large, _ = result.rows
    assert small["peak_bytes"] < 30e6 and 200e6 < large["peak_bytes"] < 230e6
    assert large["seconds"] > 0.3 + large["cpu_seconds"] / 2 > 0.3
    assert "{b, d} is given by small and large, but missing from wrong" in result.verdict


def test_process_tree_ends_at_time_limit(tmp_path):
    script = tmp_path / "program.sh"
    script.write_text(f"echo 1 3; sleep 100 & echo $$ $! > {tmp_path / 'pids'}; wait")
    (row,) = fs.compare(EDGES, [f"exec:sh {script} {{input}}"], time_limit=1.5).rows
    assert (row["status"], row["partial_answers"]) == ("time-out", 1) and wait_for_exit(tmp_path / "pids")


def test_output_counts_towards_memory_limit():
    with pytest.raises(fs.MemoryLimitError):
        fs.transversals(EDGES, backend=build_spec("while True: print('1 3' * 1000)"), memory_limit="1MB")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('1 5')", "wrote '5', but .* from 1 to 4"),
        ("print('0 1')", "wrote '0'"),
        ("print('1 -1')", "wrote '-1'"),
        ("print('1 3 (2)')", r"wrote '\(2\)'"),
        ("print('9' * 30)", "wrote '9999"),
        ("import sys; sys.exit('no licence')", "code 1 and the message 'no licence'"),
    ],
)
def test_invalid_output_or_failure_raises(code, message):
    with pytest.raises(fs.SolverError, match=message):
        fs.transversals(EDGES, backend=build_spec(code))


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("exec:", {}, "needs an executable program"),
        ("exec:no-such-program {input}", {}, "needs an executable program"),
        ("exec:cat '{input}", {}, "No closing quotation"),
        ("exec:cat {input}", {"max_size": 2}, "cannot do size bounds"),
        ("exec:cat {input}", {"delta": 1}, "cannot do delta"),
    ],
)
def test_invalid_spec_or_problem_is_rejected(spec, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.transversals(EDGES, backend=spec, **options)


@pytest.mark.parametrize("program", ["import os, sys; os.remove(sys.argv[2])", "print(1)"])
def test_missing_output_raises_solver_error(program):
    with pytest.raises(fs.SolverError, match="wrote no set, or deleted the file"):
        fs.transversals(EDGES, backend=build_spec(program, "{output}"))
