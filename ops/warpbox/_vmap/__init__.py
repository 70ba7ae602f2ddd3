"""Batching rules, a module for each family. Each turns a mapped call into a larger batch."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
