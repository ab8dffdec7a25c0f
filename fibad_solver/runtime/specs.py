"""Specs: a name with optional settings, such as `sat:encoding=critical,split=off` or `mine.py:Ladder:width=3`."""

import functools
import inspect
import pkgutil
import re
import runpy
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from fibad_solver.runtime.errors import InputError, wrap_user_errors

EXTRA_SETTINGS_PARAMETER = "options"
"""A constructor parameter with this name receives the undeclared settings as strings, and validates them."""

_USER_CLASS_PATTERN = re.compile(
    r"(?P<name>(?P<source>(?:(?!:[\w.]+=).)+?\.py|[\w.]+):(?P<class>\w+))\s*(?::(?P<settings>.*))?"
)
_BOOLEANS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a number"}


def build_from_spec(spec: object, registry: Mapping[str, str], base: type) -> Any:
    """Instantiate the class that a spec names. An instance of `base` is returned unchanged.

    A name is a key of `registry`, which maps names to "module:Class", or else a user's subclass of `base`, given as
    `FILE.py:Class` or `module:Class`. A setting is a parameter of the class's constructor, read by its annotation or
    else by its default. The parameter `lambda_` is the setting `lambda`. Where a setting is itself a spec, its own
    settings follow a dot, as in `encoding=mine.py:Ladder,encoding.width=3`.
    """
    kind = base.__name__.lower()
    if isinstance(spec, base):
        return spec
    if not isinstance(spec, str):
        raise InputError(
            f"The {kind} is a name ({', '.join(registry)}) or an instance of {base.__name__}, not {spec!r}."
        )
    name, _, settings_text = (text.strip() for text in spec.partition(":"))
    if name.lower() in registry:
        spec_class = pkgutil.resolve_name(registry[name.lower()])
        return spec_class(**_parse_arguments(spec_class, settings_text, kind, name, {}))
    if not (match := _USER_CLASS_PATTERN.fullmatch(spec.strip())):
        raise InputError(
            f"There is no {kind} {name!r}. Choose from: {', '.join(registry)}, "
            "or give FILE.py:Class or FILE.py:Class:SETTING=VALUE."
        )
    with wrap_user_errors(f"Cannot load the {kind} {match['name']}", InputError):
        namespace = _load_namespace(match["source"])
        if (spec_class := namespace.get(match["class"])) is None:
            raise InputError(f"{match['source']} defines no {match['class']}.")
        if not (isinstance(spec_class, type) and issubclass(spec_class, base)):
            raise InputError(f"{match['name']} is not a subclass of fibad_solver.{base.__name__}.")
        instance = spec_class(**_parse_arguments(spec_class, match["settings"] or "", kind, match["name"], namespace))
    vars(instance)["_spec"] = spec.strip()
    return instance


def get_spec_parameters(spec_class: type) -> dict[str, inspect.Parameter]:
    """Return the constructor's parameters, keyed by their names in a spec."""
    return {
        name.rstrip("_"): parameter
        for name, parameter in inspect.signature(spec_class).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and name != EXTRA_SETTINGS_PARAMETER
    }


def format_spec(instance: Any) -> str:
    """Return the spec of an object: its `name`, and the settings that differ from their defaults."""
    if "_spec" in vars(instance):
        return instance._spec
    non_default = {
        key: value
        for key, parameter in get_spec_parameters(type(instance)).items()
        if (value := getattr(instance, parameter.name, parameter.default)) != parameter.default
    }
    entries = [
        _format_setting(key, value)
        for key, value in {**non_default, **getattr(instance, EXTRA_SETTINGS_PARAMETER, {})}.items()
    ]
    name = getattr(instance, "name", type(instance).__name__)
    return f"{name}:{','.join(entries)}" if entries else name


def parse_setting(text: str, hint: Any, subject: str) -> Any:
    """Parse `text` as the first member of the type `hint` that accepts it. `subject` starts the error message."""
    members = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else [hint]
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    if matches := [choice for choice in choices if str(choice) == text]:
        return matches[0]
    scalar_types = [member for member in members if member in (bool, int, float, str)]
    for scalar_type in scalar_types:
        try:
            return _BOOLEANS[text.lower()] if scalar_type is bool else scalar_type(text)
        except (KeyError, ValueError):
            continue
    if choices:
        raise InputError(f"{subject} cannot be {text!r}. Choose from: {', '.join(map(str, choices))}.")
    if not scalar_types:
        raise InputError(f"{subject} cannot be given in a spec: its type is not a number, a string or a boolean.")
    raise InputError(
        f"{subject} must be {' or '.join(map(_TYPE_DESCRIPTIONS.__getitem__, scalar_types))}, got {text!r}."
    )


def _parse_arguments(
    spec_class: type, settings_text: str, kind: str, name: str, namespace: Mapping[str, Any]
) -> dict[str, Any]:
    """Parse a spec's settings into constructor arguments. String annotations are resolved in `namespace`."""
    texts: dict[str, str] = {}
    for setting in filter(str.strip, settings_text.split(",")):
        key, equals, text = (token.strip() for token in setting.partition("="))
        if not equals or key in texts:
            raise InputError(f"Give the setting {key} of {name} once, with a value: {name}:{key}=VALUE.")
        texts[key] = text
    parameters = get_spec_parameters(spec_class)
    for key in [key for key in texts if "." in key and key.partition(".")[0] in parameters]:
        outer, _, inner = key.partition(".")
        if outer not in texts:
            raise InputError(f"The setting {key} of {name} needs {outer}=NAME beside it.")
        texts[outer] += f"{',' if '=' in texts[outer] else ':'}{inner}={texts.pop(key)}"
    extra_settings = {key: texts.pop(key) for key in list(texts) if key not in parameters}
    if extra_settings and EXTRA_SETTINGS_PARAMETER not in inspect.signature(spec_class).parameters:
        valid_settings = f"Choose from: {', '.join(parameters)}." if parameters else "It takes none."
        raise InputError(f"The {kind} {name} has no setting {next(iter(extra_settings))!r}. {valid_settings}")
    arguments: dict[str, Any] = {EXTRA_SETTINGS_PARAMETER: extra_settings} if extra_settings else {}
    for key, text in texts.items():
        hint = _get_type_hint(parameters[key], namespace)
        arguments[parameters[key].name] = parse_setting(text, hint, f"The setting {key} of {name}")
    return arguments


def _get_type_hint(parameter: inspect.Parameter, namespace: Mapping[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        return int | float | bool | str if parameter.default in (None, parameter.empty) else type(parameter.default)
    annotated = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(annotated, dict(namespace))["hint"]


def _format_setting(key: str, value: Any) -> str:
    """Format one setting. The settings of a nested spec are prefixed with `key` and a dot."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not isinstance(value, str | int | float | None) and hasattr(value, "__dict__"):
        text = format_spec(value)
    return f"{key}={text.replace(',', f',{key}.')}"


def _load_namespace(source: str) -> Mapping[str, Any]:
    """Return the globals of a file `NAME.py` or of a module. A file is executed once per modification time."""
    if source.endswith(".py"):
        return _run_file(Path(source).resolve(), Path(source).stat().st_mtime_ns)
    return vars(pkgutil.resolve_name(f"{source}:"))


@functools.cache
def _run_file(file: Path, _modification_time: int) -> dict[str, Any]:
    return runpy.run_path(str(file))
