"""The mat itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from warpbox.gpumat._native import MAT, refuse
from warpbox.gpumat._overloads import bind, bind_format, with_stream_named
from warpbox.gpumat.constants import CV_8UC1
from warpbox.gpumat.devices import Device, torch_device
from warpbox.gpumat.header import DTYPES, Header
from warpbox.gpumat.streams import Stream

Array = NDArray[Any]
_NUMBER = (float, int, np.floating, np.integer)
_from_tensor = MAT.from_tensor
_empty = MAT.empty


class GpuMat(Header):
    """A pitched, reference-counted matrix of pixels. Copies and regions share its memory.

    GpuMat()
    GpuMat(rows, cols, type[, scalar])      GpuMat((cols, rows), type[, scalar])
    GpuMat(array)                           GpuMat(mat)
    GpuMat(mat, (x, y, width, height))      GpuMat(mat, (row0, row1), (col0, col1))
    """

    def __init__(self, *arguments: Any, device: Device | None = None, **keywords: Any) -> None:
        first = arguments[0] if arguments and not keywords else None
        if isinstance(first, GpuMat):
            if device is not None and _empty(torch_device(device)).device() != first.device:
                refuse("GpuMat", f"device must be the mat's, {first.device}, but got {device}")
            self._native = first._native.region(*_rect(arguments[1:]))
            return
        self._native = _empty(torch_device(device))
        if isinstance(first, np.ndarray | Tensor) and len(arguments) == 1:
            self.upload(first)
        elif arguments or keywords:
            given = bind_format("GpuMat", ["s"], arguments, **keywords)
            self._native.create(given["rows"], given["cols"], given["type"])
            if "s" in given:
                self.setTo(given["s"])

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "GpuMat":
        """Borrows a `[H, W]` or `[H, W, C]` tensor with dense pixels and any row pitch."""
        return cls._wrap(_from_tensor(tensor))

    def __copy__(self) -> "GpuMat":
        return GpuMat(self)

    def __deepcopy__(self, memo: object) -> "GpuMat":
        return self.clone()

    def create(self, *arguments: Any, **keywords: Any) -> None:
        """(rows, cols, type) or ((cols, rows), type). Keeps memory that fits already."""
        given = bind_format("create", (), arguments, **keywords)
        self._native.create(given["rows"], given["cols"], given["type"])

    def release(self) -> None:
        """Lets go of the memory, which lasts while any region or tensor uses it."""
        self._native.release()

    def swap(self, mat: "GpuMat") -> None:
        mat._native, self._native = self._native, GpuMat._unwrap("swap", "mat", mat)

    def row(self, y: int) -> "GpuMat":
        return self.rowRange(y, y + 1)

    def col(self, x: int) -> "GpuMat":
        return self.colRange(x, x + 1)

    def rowRange(self, startrow: int | Sequence[int], endrow: int | None = None) -> "GpuMat":
        top, height = _span(startrow if endrow is None else (startrow, endrow))
        return self._wrap(self._native.region(0, top, None, height))

    def colRange(self, startcol: int | Sequence[int], endcol: int | None = None) -> "GpuMat":
        left, width = _span(startcol if endcol is None else (startcol, endcol))
        return self._wrap(self._native.region(left, 0, width, None))

    def reshape(self, cn: int, rows: int = 0) -> "GpuMat":
        """The same elements with other channels or rows. 0 keeps the number."""
        return self._wrap(self._native.reshape(cn, rows))

    def upload(self, arr: Array | Tensor, stream: Stream | None = None) -> None:
        """Copies a `[H, W]` or `[H, W, C]` array in host memory, in any layout."""
        if isinstance(arr, np.ndarray):
            native = arr.dtype.newbyteorder("=")
            if native not in DTYPES:
                refuse(
                    "upload",
                    f"dtype must be one of {', '.join(map(str, DTYPES))}, but got {native}",
                )
            # NumPy calls an array contiguous whatever the strides of its dimensions of size 1.
            dense = np.require(arr, native, ["C", "A", "W", "E"])
            arr = torch.from_numpy(dense.ravel()).view(arr.shape)
        elif not isinstance(arr, Tensor):
            refuse("upload", f"arr must be an array, but got {type(arr).__name__}", TypeError)
        self._native.upload(arr, Stream._unwrap_optional("upload", "stream", stream))

    def download(
        self, *arguments: Any, stream: Stream | None = None, dst: Array | None = None
    ) -> Array:
        """([stream][, dst]). One channel gives `[H, W]`. With a stream, wait before you read."""
        names = with_stream_named(["dst"], arguments)
        given = bind("download", names, arguments, stream=stream, dst=dst)
        queue = Stream._unwrap_optional("download", "stream", given.get("stream"))
        if (dst := given.get("dst")) is None:
            return self._native.download(queue).squeeze(2).numpy()
        if not (isinstance(dst, np.ndarray) and dst.flags.writeable and dst.flags.aligned):
            refuse("download", "dst must be a writable, aligned NumPy array", TypeError)
        self._native.download_into(torch.from_numpy(dst), queue)
        return dst

    def clone(self) -> "GpuMat":
        return self._wrap(self._native.clone())

    def setTo(
        self,
        s: float | Sequence[float],
        *arguments: Any,
        mask: "GpuMat | None" = None,
        stream: Stream | None = None,
    ) -> "GpuMat":
        """(s[, mask][, stream]). As in OpenCV, channels that `s` leaves out are set to 0."""
        names = with_stream_named(["mask"], arguments)
        given = bind("setTo", names, arguments, mask=mask, stream=stream)
        self._native.set_to(
            [as_float("setTo", s=number)[0] for number in np.ravel(s).tolist()],
            GpuMat._unwrap("setTo", "mask", given.get("mask", _NO_MASK)),
            Stream._unwrap_optional("setTo", "stream", given.get("stream")),
        )
        return self

    def copyTo(
        self,
        *arguments: Any,
        dst: "GpuMat | None" = None,
        mask: "GpuMat | None" = None,
        stream: Stream | None = None,
    ) -> "GpuMat":
        """([dst]), (stream[, dst]), (dst, stream), (mask, dst) or (mask, stream, dst)

        A masked copy zeroes a new `dst`.
        """
        others = [value for value in arguments if not isinstance(value, Stream)]
        masked = len(others) > 1 or dst is not None
        if not masked and mask is None and len(arguments) == 2:
            first = arguments[0]
            if isinstance(first, GpuMat) and not first.empty() and first.type() == CV_8UC1:
                refuse(
                    "copyTo", "a CV_8UC1 mat before a stream must be named dst= or mask=", TypeError
                )
        names = with_stream_named(["mask", "dst"] if masked else ["dst"], arguments)
        given = bind("copyTo", names, arguments, dst=dst, mask=mask, stream=stream)
        chosen = GpuMat._unwrap("copyTo", "mask", given.get("mask", _NO_MASK))
        return write("copyTo", "copy_to", self, given.get("dst"), given.get("stream"), chosen)

    def convertTo(
        self,
        rtype: int,
        *arguments: Any,
        dst: "GpuMat | None" = None,
        alpha: float | None = None,
        beta: float | None = None,
        stream: Stream | None = None,
    ) -> "GpuMat":
        """`alpha * x + beta` at the depth of `rtype`, or at this mat's if that is negative.

        (rtype[, dst[, alpha[, beta]]]), (rtype, stream[, dst]) or
        (rtype, alpha[, beta][, stream][, dst])
        """
        numbers = sum(isinstance(value, _NUMBER) for value in arguments)
        numbers_first = bool(arguments) and isinstance(arguments[0], _NUMBER)
        order = [*("alpha", "beta")[:numbers], "dst"] if numbers_first else ["dst", "alpha", "beta"]
        names = with_stream_named(order, arguments)
        given = bind("convertTo", names, arguments, dst=dst, alpha=alpha, beta=beta, stream=stream)
        terms = as_float("convertTo", alpha=given.get("alpha", 1), beta=given.get("beta", 0))
        return write(
            "convertTo", "convert_to", self, given.get("dst"), given.get("stream"), rtype, *terms
        )


_NO_MASK = GpuMat()


def _span(bounds: Any) -> tuple[int, int]:
    """The start and the length of `(start, stop)` or `range(start, stop)`."""
    if isinstance(bounds, range) and bounds.step == 1:
        bounds = bounds.start, bounds.stop
    if isinstance(bounds, range) or np.shape(bounds) != (2,):
        problem = f"a range must be (start, stop) or range(start, stop), but got {bounds}"
        refuse("GpuMat", problem, TypeError)
    return bounds[0], bounds[1] - bounds[0]


def _rect(bounds: Sequence[Any]) -> Sequence[int | None]:
    match bounds:
        case []:
            return 0, 0, None, None
        case [rect] if np.shape(rect) == (4,) and not isinstance(rect, range):
            return tuple(rect)
        case [rows, cols]:
            (top, height), (left, width) = _span(rows), _span(cols)
            return left, top, width, height
    problem = f"a region must be (x, y, width, height) or two ranges, but got {bounds}"
    refuse("GpuMat", problem, TypeError)


def as_float(op: str, **numbers: object) -> list[float]:
    """A tensor would pass for a float, and lose its gradient."""
    values = []
    for name, number in numbers.items():
        if not isinstance(number, _NUMBER):
            refuse(op, f"{name} must be a number, but got {type(number).__name__}", TypeError)
        values.append(float(number))
    return values


def write(
    op: str, method: str, src: GpuMat, dst: GpuMat | None, stream: Stream | None, *arguments: Any
) -> GpuMat:
    """Calls a native method of the form `src.method(dst, *arguments, stream)`."""
    if dst is None:
        dst = GpuMat._wrap(_empty(None))
    getattr(GpuMat._unwrap(op, "the source", src), method)(
        GpuMat._unwrap(op, "dst", dst), *arguments, Stream._unwrap_optional(op, "stream", stream)
    )
    return dst
