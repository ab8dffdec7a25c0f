"""Conventions that every public name follows."""

import dataclasses
import inspect
import re
import types

import pytest

import fibad_solver as fs
from fibad_solver.dualization.make_problem import ProblemOptions
from fibad_solver.io.read_options import ReadOptions
from tests.support import ROOT

FUNCTIONS = [name for name in fs.__all__ if inspect.isfunction(getattr(fs, name))]
CLASSES = [name for name in fs.__all__ if inspect.isclass(getattr(fs, name))]


def get_parameters(name):
    return inspect.signature(getattr(fs, name)).parameters


def has_keyword_only_parameters(name):
    return any(parameter.kind is parameter.KEYWORD_ONLY for parameter in get_parameters(name).values())


def test_no_module_shadows_a_public_name():
    assert not any(isinstance(getattr(fs, name), types.ModuleType) for name in fs.__all__)
    modules = {path.stem for path in (ROOT / "fibad_solver").iterdir() if path.suffix in ("", ".py")}
    assert modules.isdisjoint(fs.__all__)


def test_workbench_does_not_shadow_standard_library():
    assert (ROOT / "encodings").is_dir() and not (ROOT / "encodings" / "__init__.py").exists()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_has_explicit_typed_parameters_and_numpydoc_sections(name):
    function = getattr(fs, name)
    for parameter in get_parameters(name).values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert not re.match(r"(typing\.)?Any\b", str(parameter.annotation)), parameter
    sections = set(re.findall(r"(\w+)\n *-{3,}\n", function.__doc__))
    assert "Parameters" in sections or not get_parameters(name)
    assert sections & {"Returns", "Yields"} or inspect.signature(function).return_annotation is None


@pytest.mark.parametrize("name", CLASSES)
def test_class_and_its_public_members_have_docstrings(name):
    members = {key: value for key, value in vars(getattr(fs, name)).items() if not key.startswith("_")}
    documentable = [key for key, value in members.items() if inspect.isroutine(value) or isinstance(value, property)]
    assert getattr(fs, name).__doc__
    assert [key for key in documentable if not inspect.getdoc(getattr(getattr(fs, name), key))] == []


@pytest.mark.parametrize(
    ("options_type", "names"),
    [
        (
            ProblemOptions,
            "make_problem transversals iter_transversals count_transversals write_shards diagram encode compare",
        ),
        (ReadOptions, "read_transactions read_source scan_transactions"),
    ],
)
def test_functions_accept_every_option_of_their_task(options_type, names):
    for name in names.split():
        assert {field.name for field in dataclasses.fields(options_type)} <= get_parameters(name).keys(), name


@pytest.mark.parametrize("name", list(filter(has_keyword_only_parameters, FUNCTIONS)))
def test_unknown_keyword_error_names_function(name):
    with pytest.raises(fs.InputError, match=rf"^fs\.{name}\(\) has no keyword 'colour'.* It takes \w"):
        getattr(fs, name)([[1]], colour=1)


def test_unknown_keyword_error_has_suggestion():
    with pytest.raises(TypeError, match=r"write fs\.rules\(fs\.as_transactions\(frame, item_col=\.\.\.\)"):
        fs.rules([[1]], item_col="item")
    with pytest.raises(TypeError, match="Did you mean 'max_size'"):
        fs.transversals([[1]], maxsize=2)
