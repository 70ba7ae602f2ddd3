"""A package lists its contents once, by star-importing modules that each have an `__all__`."""

from types import ModuleType


def public_names(namespace: dict[str, object]) -> list[str]:
    """What `help` and `import *` show of a package: all but modules and private names."""
    return sorted(
        name
        for name, value in namespace.items()
        if not (name.startswith("_") or isinstance(value, ModuleType) or value is public_names)
    )
