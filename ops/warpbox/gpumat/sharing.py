"""Mats over other libraries' memory, with no copy."""

import ctypes
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack
from typing_extensions import overload

from warpbox.gpumat._native import MAT, refuse
from warpbox.gpumat._overloads import Integer, Integers, by_overloads, rows_and_cols
from warpbox.gpumat.constants import CV_MAKETYPE
from warpbox.gpumat.devices import Device, torch_device
from warpbox.gpumat.header import DLPACK_CUDA, DLPACK_MANAGED, DTYPES, LEGACY_STREAM
from warpbox.gpumat.mat import GpuMat
from warpbox.gpumat.streams import wrapStream

__all__ = ["as_gpumat", "createGpuMatFromCudaMemory"]

_DLPACK_VERSION = (1, 0)

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_prepare_dlpack = MAT.prepare_dlpack


# fmt: off
@overload
def createGpuMatFromCudaMemory(
    rows: Integer, cols: Integer, type: Integer, cudaMemoryAddress: Integer, step: Integer = 0,
    *, device: Device | None = None) -> GpuMat: ...
@overload
def createGpuMatFromCudaMemory(
    size: Integers, type: Integer, cudaMemoryAddress: Integer, step: Integer = 0,
    *, device: Device | None = None) -> GpuMat: ...
# fmt: on
@by_overloads
def createGpuMatFromCudaMemory(
    type: int, cudaMemoryAddress: int, step: int = 0, device: Any = None, **size: Any
) -> GpuMat:
    """A mat over memory at an address, which its owner must keep alive.

    It takes (rows, cols, type, address[, step]) or ((cols, rows), type, address[, step]). `step` is
    the bytes from one row to the next, or 0 for dense rows. An address is taken as the host's only
    with `device="cpu"` or after `setDevice("cpu")`.

    Example:
        >>> array = np.uint8([[1, 2, 0], [3, 4, 0]])
        >>> layout = 2, 2, gpumat.CV_8UC1, array.ctypes.data, 3
        >>> gpumat.createGpuMatFromCudaMemory(*layout, device="cpu").download().tolist()
        [[1, 2], [3, 4]]
    """
    layout = *rows_and_cols("createGpuMatFromCudaMemory", **size), type, cudaMemoryAddress, step
    return GpuMat._wrap(MAT.from_memory(*layout, torch_device(device), None))


def as_gpumat(obj: Any) -> GpuMat:
    """A mat that shares the memory of `obj`, and keeps it alive.

    `obj` is a tensor, a `cv2.cuda.GpuMat`, or a writable array with `__dlpack__` or
    `__cuda_array_interface__`, such as NumPy's and CuPy's. Its shape is `[H, W]` or `[H, W, C]`.
    Its rows may be padded, but the pixels of a row must be adjacent.

    Example:
        >>> array = np.zeros((1, 2), np.uint8)
        >>> _ = gpumat.as_gpumat(array).setTo(7)
        >>> array.tolist()
        [[7, 7]]
    """
    if isinstance(obj, Tensor):
        return GpuMat.from_tensor(obj)
    if isinstance(obj, GpuMat):
        return obj
    # OpenCV's own DLPack export ignores streams, and dangles once the mat is released.
    if hasattr(obj, "cudaPtr") and hasattr(obj, "step"):
        return _from_opencv(obj)
    if hasattr(obj, "__dlpack__"):
        return _from_dlpack(obj)
    if (interface := getattr(obj, "__cuda_array_interface__", None)) is not None:
        return _from_cuda_array(interface, obj)
    problem = "obj must be a tensor or a mat, or have __dlpack__ or __cuda_array_interface__"
    refuse("as_gpumat", f"{problem}, but got {type(obj).__name__}", TypeError)


class _Keeper(bytearray):
    owner: object


def _borrow(rows: int, cols: int, code: int, address: int, step: int, owner: object) -> GpuMat:
    # The library knows no Python, but it can hold a tensor, which holds the buffer that it is over.
    keeper = _Keeper(1)
    keeper.owner = owner
    held = torch.frombuffer(keeper, dtype=torch.uint8)
    return GpuMat._wrap(MAT.from_memory(rows, cols, code, address, step, None, held))


def _from_opencv(mat: Any) -> GpuMat:
    header = type(mat)(mat)  # Shares the memory, whatever becomes of `mat`.
    if header.depth() >= len(DTYPES):
        refuse("as_gpumat", f"depth must be one of CV_8U to CV_16F, but got {header.depth()}")
    cols, rows = header.size()
    code = CV_MAKETYPE(header.depth(), header.channels())
    return _borrow(rows, cols, code, header.cudaPtr(), header.step, header)


def _from_dlpack(array: Any) -> GpuMat:
    kind, index = array.__dlpack_device__()
    stream = None
    if kind in (DLPACK_CUDA, DLPACK_MANAGED):
        # Managed memory is always said to be on device 0.
        current = torch.cuda.current_stream(index if kind == DLPACK_CUDA else None)
        stream = current.cuda_stream or LEGACY_STREAM
    try:
        capsule = array.__dlpack__(stream=stream, max_version=_DLPACK_VERSION, copy=False)
    except TypeError:  # The protocol's way to tell a producer from before version 1.
        capsule = array.__dlpack__(stream=stream)
    name = _capsule_name(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        refuse("as_gpumat", f"__dlpack__ must give an unused capsule, but got {name!r}")
    _prepare_dlpack(_capsule_address(capsule, name), name == b"dltensor_versioned")
    mat = GpuMat.from_tensor(from_dlpack(capsule))
    if kind == DLPACK_MANAGED and mat.device != current.device:
        torch.cuda.current_stream(mat.device).wait_stream(current)
    return mat


def _from_cuda_array(interface: dict[str, Any], owner: object) -> GpuMat:
    dtype = np.dtype(interface["typestr"])
    shape, strides = list(interface["shape"]), interface.get("strides")
    address, read_only = interface["data"]
    stream = interface.get("stream")
    if strides is None:
        strides = [dtype.itemsize * int(np.prod(shape[dim + 1 :])) for dim in range(len(shape))]
    for holds, problem in (
        (interface["version"] <= 3, "its version must be at most 3"),
        (dtype in DTYPES, "its typestr must be one of a mat's eight depths"),
        (not read_only, "it must be writable"),
        (interface.get("mask") is None, "it must have no mask"),
        (stream != 0, "its stream must not be 0, which is ambiguous"),
        (len(strides) == len(shape), "it must have a stride for each dimension"),
        (not any(stride % dtype.itemsize for stride in strides), "strides must be whole elements"),
    ):
        if not holds:
            refuse("as_gpumat", f"{problem}, but got __cuda_array_interface__ {interface}")
    pitch = MAT.checked_pitch(shape, [stride // dtype.itemsize for stride in strides])
    rows, cols, channels, *_ = *shape, 1
    code = CV_MAKETYPE(DTYPES.index(dtype), channels)
    mat = _borrow(rows, cols, code, address, pitch * dtype.itemsize, owner)
    if stream is not None:
        wrapStream(stream, device=mat.device).waitForCompletion()
    return mat
