"""The interface of `cv2.cuda`, on PyTorch's memory and streams. See docs/gpumat.md."""

from warpbox.gpumat.constants import *  # noqa: F403
from warpbox.gpumat.devices import getCudaEnabledDeviceCount as getCudaEnabledDeviceCount
from warpbox.gpumat.devices import getDevice as getDevice
from warpbox.gpumat.devices import setDevice as setDevice
from warpbox.gpumat.mat import GpuMat as GpuMat
from warpbox.gpumat.operators import *  # noqa: F403
from warpbox.gpumat.pool import BufferPool as BufferPool
from warpbox.gpumat.pool import setBufferPoolConfig as setBufferPoolConfig
from warpbox.gpumat.pool import setBufferPoolUsage as setBufferPoolUsage
from warpbox.gpumat.sharing import as_gpumat as as_gpumat
from warpbox.gpumat.sharing import createGpuMatFromCudaMemory as createGpuMatFromCudaMemory
from warpbox.gpumat.streams import Event as Event
from warpbox.gpumat.streams import Stream as Stream
from warpbox.gpumat.streams import wrapStream as wrapStream
