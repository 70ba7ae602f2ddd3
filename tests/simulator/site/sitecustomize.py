"""Python runs this at start-up under tests/simulate. It prepares torch when that is imported."""

import atexit
import ctypes
import importlib.machinery
import os
import sys
from pathlib import Path


def twins():
    return ctypes.CDLL(str(Path(os.environ["SIMULATOR_BUILD"], "libtwins.so")))


def prepare_torch(torch):
    twins().simulator_add_twins(b"aten")
    torch.backends.cudnn.enabled = False
    torch.cuda._lazy_call(twins().simulator_poison_allocations)


AFTER_IMPORT = {
    "torch": prepare_torch,
    "torchvision": lambda _: twins().simulator_add_twins(b"torchvision"),
}


class AfterImport(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in AFTER_IMPORT or (spec := super().find_spec(name, path, target)) is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_prepare(module):
            execute(module)
            AFTER_IMPORT[name](module)

        spec.loader.exec_module = execute_and_prepare
        return spec


@atexit.register
def fail_for_unclaimed_faults():
    take_faults = ctypes.CDLL(None).simulator_take_faults
    take_faults.restype = ctypes.c_char_p
    if faults := take_faults().decode():
        sys.stdout.flush()
        print(f"The simulated GPU found faults:\n{faults}", file=sys.stderr, end="", flush=True)
        os._exit(1)


sys.meta_path.insert(0, AfterImport)
