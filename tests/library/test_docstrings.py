"""Every public function and class has a docstring with an example, and the examples are right."""

import doctest
import inspect
import pydoc

import numpy as np
import pytest
import torch

import warpbox
from warpbox import gpumat

MODULES = (warpbox, warpbox.geometric, warpbox.nn, warpbox.transforms, gpumat)
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
} | {module.__name__: module for module in (warpbox, gpumat)}


@pytest.fixture
def _restored_settings():
    device = gpumat.getDevice()
    yield
    gpumat.setDevice(device)
    gpumat.setBufferPoolUsage(False)


@pytest.mark.usefixtures("_restored_settings")
@pytest.mark.parametrize("name", PUBLIC)
def test_example_is_right(name):
    names = {"np": np, "torch": torch, "warpbox": warpbox, "gpumat": gpumat}
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__ or "", names, name, None, 0)
    assert any(example.want for example in test.examples), "no example shows a result"
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_methods_have_docstrings(name):
    own = [cls for cls in PUBLIC[name].__mro__ if cls.__module__.startswith("warpbox.gpumat")]
    methods = [key for cls in own for key in vars(cls) if not key.startswith("_")]
    assert PUBLIC[name].__doc__
    assert not [key for key in methods if not getattr(PUBLIC[name], key).__doc__]


@pytest.mark.parametrize("package", [warpbox, gpumat], ids=lambda package: package.__name__)
def test_help_lists_a_packages_contents(package):
    page = pydoc.plain(pydoc.render_doc(package))
    assert len(package.__all__) > 20
    assert not [name for name in package.__all__ if name not in page]
    assert not {"Tensor", "Any", "refuse", "write"} & set(package.__all__)
