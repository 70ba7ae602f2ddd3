"""Chooses among a function's `@overload` signatures by the types of a call's arguments.

OpenCV's functions each take several lists of arguments. Here the signatures that a type checker
reads are also the table that a call is matched against, so the two cannot disagree.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from typing_extensions import get_overloads

from warpbox.gpumat._native import refuse

Integer = int | np.integer[Any]
Number = float | int | np.floating[Any] | np.integer[Any]
# Not NDArray, which in newer NumPy releases hides its class in a `type` statement.
Array = np.ndarray[Any, Any]
Integers = Sequence[int] | Array


def _classes(annotation: Any) -> tuple[type, ...]:
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        return tuple(each for part in get_args(annotation) for each in _classes(part))
    return (origin or annotation,)


def _fits(overload: Any, positional: Sequence[type], keywords: dict[str, type]) -> bool:
    try:
        given = (signature := inspect.signature(overload)).bind(*positional, **keywords).arguments
    except TypeError:
        return False
    hints = get_type_hints(overload)
    return all(
        issubclass(given[name], _classes(hints[name]))
        or (given[name] is NoneType and signature.parameters[name].default is not signature.empty)
        for name in given.keys() & hints
    )


def _outline(overload: Any) -> str:
    parameters = inspect.signature(overload).parameters.values()
    shown = (each for each in parameters if each.name != "self" and each.kind != each.KEYWORD_ONLY)
    names = (each.name if each.default is each.empty else f"[{each.name}]" for each in shown)
    return f"({', '.join(names)})"


def by_overloads(function: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `function` with keywords alone, named as in the first overload that fits the call.

    None fits any argument that has a default, and stands for that default.
    """
    op = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

    @functools.cache
    def names_for(positional: tuple[type, ...], named: tuple[tuple[str, type], ...]) -> list[str]:
        keywords = dict(named)
        overloads = get_overloads(function)
        for overload in overloads:
            if _fits(overload, positional, keywords):
                return list(inspect.signature(overload).parameters)
        is_method = "." in function.__qualname__
        got = [kind.__name__ for kind in positional[is_method:]]
        got += [f"{name}={kind.__name__}" for name, kind in keywords.items()]
        expected = " or ".join(dict.fromkeys(map(_outline, overloads)))
        refuse(op, f"the arguments must be {expected}, but got ({', '.join(got)})", TypeError)

    @functools.wraps(function)
    def call(*values: Any, **keywords: Any) -> Any:
        named: Any = tuple((name, type(value)) for name, value in keywords.items())
        names = names_for(tuple(map(type, values)), named)
        given = dict(zip(names, values, strict=False)) | keywords
        return function(**{name: value for name, value in given.items() if value is not None})

    return call


def rows_and_cols(op: str, size: Any = None, rows: Any = 0, cols: Any = 0) -> tuple[int, int]:
    """From `rows` and `cols`, or from OpenCV's `size`, which has the columns first."""
    if size is None:
        return rows, cols
    if np.shape(size) != (2,):
        refuse(op, f"size must be (cols, rows), but got {size!r}", TypeError)
    return size[1], size[0]
