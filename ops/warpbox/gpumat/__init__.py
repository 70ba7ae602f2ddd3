"""A small part of `cv2.cuda`, on PyTorch's memory and streams. See docs/gpumat.md.

Mats            GpuMat, as_gpumat, createGpuMatFromCudaMemory
Order           Stream, Stream_Null, Event, wrapStream
Memory          BufferPool, setBufferPoolUsage, setBufferPoolConfig
Devices         getDevice, setDevice, getCudaEnabledDeviceCount
From OpenCV     flip, resize, cvtColor, copyMakeBorder,
                fastNlMeansDenoising, fastNlMeansDenoisingColored, nonLocalMeans
From warpbox    scale, box_iou, flex_conv, flex_conv_transpose
Constants       CV_8U to CV_16FC4, CV_MAKETYPE, INTER_LINEAR, and the BORDER_ and COLOR_ codes

Mats share memory with tensors, and need no OpenCV. With no GPU they live in host memory.

Example:
    >>> tensor = torch.tensor([[1, 2, 3]], dtype=torch.uint8)
    >>> mat = gpumat.GpuMat.from_tensor(tensor)
    >>> _ = gpumat.flip(mat, 1, dst=mat)
    >>> tensor.tolist()
    [[3, 2, 1]]
"""

from warpbox._exports import public_names
from warpbox.gpumat.constants import *  # noqa: F403
from warpbox.gpumat.devices import *  # noqa: F403
from warpbox.gpumat.mat import *  # noqa: F403
from warpbox.gpumat.operators import *  # noqa: F403
from warpbox.gpumat.pool import *  # noqa: F403
from warpbox.gpumat.sharing import *  # noqa: F403
from warpbox.gpumat.streams import *  # noqa: F403

globals()["__all__"] = public_names(globals())
