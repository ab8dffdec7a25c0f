"""Tests of the manual's examples. The blocks of one page use one namespace and one empty directory.

A `python` block is executed. In a `console` block, each line that starts with `$ ` is a command, and the lines
after it must be among its output; `...` stands for anything. A command must succeed, unless `$ echo $?` follows it
with the exit code.
"""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import DATA, ROOT, run_fibad

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "encodings").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]+)[^)]*\)")
REQUIRED_FILE = re.compile(r"<!-- needs (\S+) -->")


def run_command(command):
    arguments = shlex.split(command)
    if arguments[0] == "fibad" and not {"|", ">", "<", "&&", ";"} & set(arguments):
        outcome = run_fibad(*arguments[1:])
        return outcome.exit_code, outcome.stdout + outcome.stderr
    script = f'fibad() {{ {shlex.quote(sys.executable)} -m fibad_solver "$@"; }}; {command}'
    outcome = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return outcome.returncode, outcome.stdout


def check_console(block):
    for entry in re.split(r"^\$ (?!echo \$\?$)", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        entry, _, expected_code = entry.partition("$ echo $?")
        command, *expected = entry.splitlines()
        code, output = run_command(command)
        assert code == int(expected_code or 0), (command, output)
        printed = [" ".join(line.split()) for line in output.splitlines()]
        for line in expected:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            assert not line or any(re.fullmatch(pattern, output_line) for output_line in printed), (
                command,
                line,
                output,
            )


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    text = page.read_text()
    for name in REQUIRED_FILE.findall(text):
        if not (DATA / name).exists():
            pytest.skip(f"no {name} at {DATA}: set FIBAD_DATA")
        shutil.copy(DATA / name, tmp_path)
    shutil.copytree(ROOT / "encodings", tmp_path / "encodings")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    for language, block in BLOCK.findall(text):
        exec(block, namespace) if language == "python" else check_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
