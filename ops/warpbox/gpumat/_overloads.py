"""OpenCV tells overloads apart by the types of their arguments."""

from collections.abc import Sequence
from typing import Any

from warpbox.gpumat._native import refuse
from warpbox.gpumat.streams import Stream


def bind(op: str, names: Sequence[str], values: Sequence[Any], **keywords: Any) -> dict[str, Any]:
    """Gives `values` their `names`, beside the keywords that are not None."""
    if len(values) > len(names):
        refuse(op, f"the arguments must be ({', '.join(names)}), but got {len(values)}", TypeError)
    bound = {name: value for name, value in keywords.items() if value is not None}
    for name, value in zip(names, values, strict=False):
        if value is not None and bound.setdefault(name, value) is not value:
            refuse(op, f"{name} must be given once, but got it twice", TypeError)
    return bound


def with_stream_named(names: Sequence[str], values: Sequence[Any]) -> list[str]:
    """`names`, with "stream" at the place where `values` has one, and otherwise last."""
    places = (place for place, value in enumerate(values) if isinstance(value, Stream))
    place = next(places, len(names))
    return [*names[:place], "stream", *names[place:]]


def bind_format(
    op: str, more: Sequence[str], values: Sequence[Any], required: int = 0, **keywords: Any
) -> dict[str, Any]:
    """For arguments that begin (rows, cols, type) or ((cols, rows), type).

    The first `required` of `more` cannot be left out.
    """
    if (size := keywords.pop("size", None)) is not None:
        values = (size, *values)
    if values and isinstance(values[0], Sequence):
        if len(values[0]) != 2:
            refuse(op, f"size must be (cols, rows), but got {values[0]!r}", TypeError)
        values = (*reversed(values[0]), *values[1:])
    names = ("rows", "cols", "type", *more)
    if unknown := keywords.keys() - names:
        refuse(op, f"keywords must be among {names}, but got {sorted(unknown)}", TypeError)
    bound = bind(op, names, values, **keywords)
    if missing := [name for name in names[: 3 + required] if name not in bound]:
        refuse(op, f"{' and '.join(missing)} must be given", TypeError)
    return bound
