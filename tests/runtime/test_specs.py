import pickle
from dataclasses import dataclass, field

import pytest

import fibad_solver as fs
from fibad_solver.runtime.specs import build_from_spec, format_spec

USER_FILE_TEXT = """\
from __future__ import annotations
from dataclasses import dataclass
from typing import Literal
import fibad_solver as fs

@dataclass
class Declared(fs.Encoding):
    width: int = 2
    side: Literal["left", "right"] = "left"
    def encode(self, problem, formula): ...

class Plain(Declared):
    def __init__(self, width=2, flip=False):
        self.seen = 1 // width, flip
"""


@dataclass
class Outer:
    name = "outer"
    inner: str = "none"
    options: dict = field(default_factory=dict)


@pytest.fixture
def user_file(tmp_path):
    (tmp_path / "mine.py").write_text(USER_FILE_TEXT)
    return str(tmp_path / "mine.py")


def test_settings_are_parsed_by_annotation_or_default(user_file):
    instance = build_from_spec(f"{user_file}:Declared:width=3,side=right", {}, fs.Encoding)
    assert (instance.width, instance.side, format_spec(instance)) == (
        3,
        "right",
        f"{user_file}:Declared:width=3,side=right",
    )
    assert build_from_spec(f"{user_file}:Plain:width=1,flip=on", {}, fs.Encoding).seen == (1, True)


def test_class_is_loaded_from_module():
    instance = build_from_spec("fibad_solver.dualization.backends.solver.backend:Sat:split=off", {}, fs.Backend)
    assert pickle.loads(pickle.dumps(instance)).split is False


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("Declared:widht=3", "no setting 'widht'. Choose from: width, side"),
        ("Declared:side=up", "Choose from: left, right"),
        ("Plain:width=x", "must be an integer"),
        ("Plain:width=0", r"mine\.py, line 14: ZeroDivisionError"),
        ("Literal", "not a subclass"),
        ("Absent", "defines no Absent"),
    ],
)
def test_invalid_spec_of_user_class_is_rejected(user_file, suffix, message):
    with pytest.raises(fs.InputError, match=message):
        build_from_spec(f"{user_file}:{suffix}", {}, fs.Encoding)


def test_syntax_error_names_line(tmp_path):
    (tmp_path / "broken.py").write_text("\nx = (\n")
    with pytest.raises(fs.InputError, match=r"broken\.py, line 2: SyntaxError"):
        build_from_spec(f"{tmp_path / 'broken.py'}:Mine", {}, fs.Encoding)


def test_missing_file_error_has_no_library_location():
    with pytest.raises(fs.InputError, match=r"absent\.py:Mine: FileNotFoundError"):
        build_from_spec("absent.py:Mine", {}, fs.Encoding)


def test_dotted_and_undeclared_settings_round_trip():
    registry = {"outer": f"{__name__}:Outer"}
    instance = build_from_spec("outer:inner.b=2,inner=mine.py:Ladder,inner.a=1,chrono=0", registry, Outer)
    assert instance == Outer("mine.py:Ladder:b=2,a=1", {"chrono": "0"})
    assert build_from_spec(format_spec(instance), registry, Outer) == instance
