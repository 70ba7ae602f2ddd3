"""The denoisers' definitions in float64, before rounding."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PAD_MODES = ("constant", "edge", "symmetric", "wrap", "reflect")
XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
RELATIVE_XYZ = XYZ_FROM_RGB / XYZ_FROM_RGB.sum(1, keepdims=True)
LAB_FROM_ROOTS = np.array([[0, 116 * 2.55, 0], [500, -500, 0], [0, 200, -200]])
LAB_ORIGIN = np.array([-16 * 2.55, 128, 128])


def non_local_means(image, h, search=21, block=7, border=4, by_distance=False):
    rows, cols, channels = image.shape
    search, block = search | 1, block | 1
    halo = search // 2 + block // 2
    padded = np.pad(image.astype(float), [(halo, halo), (halo, halo), (0, 0)], PAD_MODES[border])

    def shifted(dy, dx):
        return padded[dy : dy + rows + block - 1, dx : dx + cols + block - 1]

    sums, weights = 0, 0
    for dy, dx in np.ndindex(search, search):
        squares = ((shifted(dy, dx) - shifted(search // 2, search // 2)) ** 2).sum(2)
        for axis in (0, 1):
            squares = sliding_window_view(squares, block, axis).sum(-1)
        exponent = squares[..., None] / (h * h * channels * block * block)
        if by_distance:
            exponent += ((dy - search // 2) ** 2 + (dx - search // 2) ** 2) / search**2
        sums += np.exp(-exponent) * shifted(dy, dx)[block // 2 :, block // 2 :][:rows, :cols]
        weights += np.exp(-exponent)
    return sums / weights


def lab_from_bgr(bgr):
    unit = bgr[..., ::-1] / 255
    xyz = np.where(unit > 0.04045, ((unit + 0.055) / 1.055) ** 2.4, unit / 12.92) @ RELATIVE_XYZ.T
    roots = np.where(xyz > 216 / 24389, np.cbrt(xyz), xyz * 841 / 108 + 4 / 29)
    return roots @ LAB_FROM_ROOTS.T + LAB_ORIGIN


def bgr_from_lab(lab):
    roots = (lab - LAB_ORIGIN) @ np.linalg.inv(LAB_FROM_ROOTS).T
    xyz = np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841)
    light = (xyz @ np.linalg.inv(RELATIVE_XYZ).T).clip(0, 1)
    unit = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, light * 12.92)
    return 255 * unit[..., ::-1]


def near_a_tie(values):
    return (np.abs(values % 1 - 0.5) < 0.01).any(-1)
