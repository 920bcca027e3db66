"""An algorithm's parameters: the fields of its dataclass, and of nested dataclasses.

A field whose type is a union of dataclasses is a choice among them, selected by their `name`.
"""

import math
from collections.abc import Mapping
from dataclasses import Field, field, fields, is_dataclass, replace
from typing import Any, get_args, get_type_hints

from recommender.errors import InputError

ParameterValue = bool | int | float | str
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def between(low: float, high: float, *, default: Any) -> Any:
    """Declare a numeric parameter with an inclusive range."""
    return field(default=default, metadata={"range": (low, high)})


def get_parameters(component: Any) -> dict[str, ParameterValue]:
    """Return the parameters of `component` and of its nested components, flattened."""
    parameters: dict[str, ParameterValue] = {}
    for parameter in _get_parameter_fields(component):
        value = getattr(component, parameter.name)
        if is_dataclass(value):
            parameters |= {parameter.name: getattr(value, "name", ""), **get_parameters(value)}
        else:
            parameters[parameter.name] = value
    return parameters


def apply_overrides[T](component: T, overrides: Mapping[str, str]) -> T:
    """Return a copy of `component` with the parsed `overrides`. Unknown names are ignored."""
    changes = {}
    for parameter in _get_parameter_fields(component):
        value = getattr(component, parameter.name)
        if parameter.name in overrides:
            annotation = get_type_hints(type(component))[parameter.name]
            value = _parse_value(overrides[parameter.name], parameter, annotation, value)
        changes[parameter.name] = apply_overrides(value, overrides)
    return replace(component, **changes) if changes else component  # type: ignore[type-var]


def format_value(value: ParameterValue) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _get_parameter_fields(component: Any) -> list[Field[Any]]:
    if not is_dataclass(component):
        return []
    values = {parameter: getattr(component, parameter.name) for parameter in fields(component)}
    return [
        parameter
        for parameter, value in values.items()
        if parameter.init and (isinstance(value, ParameterValue) or is_dataclass(value))
    ]


def _parse_value(text: str, parameter: Field[Any], annotation: Any, current: Any) -> Any:
    if is_dataclass(current):
        choices = {choice.name: choice() for choice in get_args(annotation)}
        return _parse_choice(text, parameter, choices | {getattr(current, "name", ""): current})
    if isinstance(current, bool):
        return _parse_choice(text, parameter, BOOLEANS)
    if isinstance(current, str):
        return text
    return _parse_number(text, parameter, float if annotation is float else type(current))


def _parse_choice[T](text: str, parameter: Field[Any], choices: Mapping[str, T]) -> T:
    if text.lower() not in choices:
        raise InputError(f"{parameter.name} must be one of {', '.join(choices)}, not “{text}”.")
    return choices[text.lower()]


def _parse_number(text: str, parameter: Field[Any], number_type: type[int | float]) -> float:
    low, high = parameter.metadata.get("range", (-1e18, 1e18))
    try:
        number = number_type(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        expected = "an integer" if number_type is int else "a number"
        limits = f" from {low} to {high}" if "range" in parameter.metadata else ""
        raise InputError(f"{parameter.name} must be {expected}{limits}, not “{text}”.")
    return number
