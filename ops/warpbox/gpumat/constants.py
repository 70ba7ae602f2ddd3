"""OpenCV 5's codes for types, borders, filters and colours."""


def CV_MAKETYPE(depth: int, channels: int) -> int:
    """The type code of pixels with `channels` numbers of a depth such as `CV_8U`, as in OpenCV 5.

    Example:
        >>> gpumat.CV_MAKETYPE(gpumat.CV_8U, 3) == gpumat.CV_8UC3
        True
    """
    return depth + ((channels - 1) << 5)


def _with_one_to_four_channels(depth: int) -> list[int]:
    return [CV_MAKETYPE(depth, channels) for channels in (1, 2, 3, 4)]


CV_8U, CV_8S, CV_16U, CV_16S, CV_32S, CV_32F, CV_64F, CV_16F = range(8)
CV_8UC1, CV_8UC2, CV_8UC3, CV_8UC4 = _with_one_to_four_channels(CV_8U)
CV_8SC1, CV_8SC2, CV_8SC3, CV_8SC4 = _with_one_to_four_channels(CV_8S)
CV_16UC1, CV_16UC2, CV_16UC3, CV_16UC4 = _with_one_to_four_channels(CV_16U)
CV_16SC1, CV_16SC2, CV_16SC3, CV_16SC4 = _with_one_to_four_channels(CV_16S)
CV_32SC1, CV_32SC2, CV_32SC3, CV_32SC4 = _with_one_to_four_channels(CV_32S)
CV_32FC1, CV_32FC2, CV_32FC3, CV_32FC4 = _with_one_to_four_channels(CV_32F)
CV_64FC1, CV_64FC2, CV_64FC3, CV_64FC4 = _with_one_to_four_channels(CV_64F)
CV_16FC1, CV_16FC2, CV_16FC3, CV_16FC4 = _with_one_to_four_channels(CV_16F)

BORDER_CONSTANT, BORDER_REPLICATE, BORDER_REFLECT, BORDER_WRAP, BORDER_REFLECT_101 = range(5)
BORDER_DEFAULT = BORDER_REFLECT101 = BORDER_REFLECT_101

INTER_LINEAR = 1

COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
COLOR_BGR2RGB = COLOR_RGB2BGR = 4
COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
COLOR_BGR2GRAY, COLOR_RGB2GRAY = 6, 7
COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
COLOR_BGRA2GRAY, COLOR_RGBA2GRAY = 10, 11
