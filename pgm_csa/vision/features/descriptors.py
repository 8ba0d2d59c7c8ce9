"""Local descriptors on a grid of one point in every 4 x 4 pixels."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgm_csa.vision.photo import Photo, resize

STEP = 4
ORIENTATIONS = 8
MIRRORED_ORIENTATIONS = (ORIENTATIONS // 2 - np.arange(ORIENTATIONS)) % ORIENTATIONS
DERIVATIVES = ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))  # orders in x and y


def local_descriptors(photo: Photo) -> dict[str, np.ndarray]:
    """Each kind by name, as (rows, columns, d)."""
    rows, columns = (max(1, round(side / STEP)) for side in photo.shape)
    lab = resize(photo.lab, (rows * STEP, columns * STEP))
    lightness, half = np.ascontiguousarray(lab[..., 0]), _shrink(lab, 2)
    colors = _shrink(half, 2) / np.array([20, 8, 8], np.float32)
    sifts = [_root_sift(lightness, cell, blur) for cell, blur in ((2, 0.5), (4, 0.8), (8, 1.4))]
    derivatives = {sigma: _derivatives(lightness, sigma) for sigma in (0.5, 1, 2, 4)}
    energies = [_shrink(np.abs(each), STEP) for scale in derivatives.values() for each in scale]
    return {
        "sift": np.dstack(sifts),
        "coarse sift": sifts[-1],
        "color layout": _color_layout(lab),
        "color patches": _color_patches(half),
        "color contrasts": np.dstack([colors, *_color_contrasts(half)]),
        "energies": np.dstack([colors, np.log(np.dstack(energies) + 1)]),
        "shapes": np.dstack([_local_shapes(*derivatives[sigma]) for sigma in (0.5, 1, 2)]),
    }


def _shrink(values: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(values, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _magnitude(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Not `cv2.magnitude`, whose rounding depends on where in memory the arrays lie."""
    return np.sqrt(x * x + y * y)


def _layout(
    cells: np.ndarray,
    count: int,
    spacing: int,
    stride: int,
    mirrored_channels: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """`count` x `count` cells, `spacing` apart, around every `stride`-th cell, side by side.

    Those on the black squares of a chessboard are mirrored. A region then looks nearly the same
    facing left or right, which does the work of mirrored training images at no cost.
    """
    span = (count - 1) * spacing + 1
    before = (span - stride + 1) // 2
    padded = np.pad(cells, [(before, span - 1 - before)] * 2 + [(0, 0)], "symmetric")
    plain, mirrored = (
        sliding_window_view(each, (span, span), (0, 1))[
            ::stride, ::stride, :, ::spacing, ::spacing
        ].transpose(0, 1, 3, 4, 2)
        for each in (padded, np.ascontiguousarray(padded[..., mirrored_channels]))
    )
    result = np.empty(plain.shape, np.float32)
    for row in (0, 1):
        result[row::2, 1 - row :: 2] = plain[row::2, 1 - row :: 2]
        result[row::2, row::2] = mirrored[row::2, row::2, :, ::-1]
    return result.reshape(*result.shape[:2], -1)


def _normalised(descriptors: np.ndarray, floor: float) -> np.ndarray:
    """Unit length, but for those whose square is under `floor`: flat places stay small."""
    descriptors *= (np.einsum("ijk,ijk->ij", descriptors, descriptors)[..., None] + floor) ** -0.5
    return descriptors


def _root_sift(lightness: np.ndarray, cell: int, blur: float) -> np.ndarray:
    """4 x 4 histograms of orientation in cells of 2, 4 or 8 pixels, square-rooted: 128."""
    factor = 1 if cell < 8 else 2
    smooth = _shrink(cv2.GaussianBlur(lightness, (0, 0), blur), factor)
    across, down = (cv2.Sobel(smooth, -1, *order, ksize=1) for order in DERIVATIVES[:2])
    slopes = cv2.merge([across, down, _magnitude(across, down)])
    # A cosine cut off at 45 degrees shares each gradient between its two nearest bins.
    angles = np.arange(ORIENTATIONS) * (2 * np.pi / ORIENTATIONS)
    bins = np.array([np.cos(angles), np.sin(angles), np.full_like(angles, -(0.5**0.5))], np.float32)
    along = (slopes.reshape(-1, 3) @ bins).reshape(*smooth.shape, -1)
    cells = cv2.GaussianBlur(
        _shrink(np.maximum(along, 0, out=along), 2 // factor), (0, 0), cell / 5
    )
    return _normalised(_layout(np.sqrt(cells), 4, cell // 2, 2, MIRRORED_ORIENTATIONS), 0.2)


def _color_layout(lab: np.ndarray) -> np.ndarray:
    """Lab means and deviations in 3 x 3 cells of the grid: 54."""
    means = _shrink(lab, STEP)
    deviations = np.sqrt(np.maximum(_shrink(lab**2, STEP) - means**2, 0))
    scales = np.array([0.5, 1, 1], np.float32)
    return _layout(np.dstack([means * scales, 8 * np.sqrt(deviations * scales)]), 3, 1, 1)


def _color_patches(half: np.ndarray) -> np.ndarray:
    """5 x 5 Lab values at half resolution, less their mean, at unit contrast: 75."""
    patches = _layout(half * np.array([1, 2, 2], np.float32), 5, 1, 2)
    centring = np.kron(np.eye(25) - 1 / 25, np.eye(3)).astype(np.float32)
    return _normalised((patches.reshape(-1, 75) @ centring).reshape(patches.shape), 225)


def _color_contrasts(half: np.ndarray) -> Iterator[np.ndarray]:
    """Slope and centre minus surround of L, a and b at three scales: 18."""
    for sigma in (0.4, 1, 2):
        smooth = cv2.GaussianBlur(half, (0, 0), sigma)
        slope = _magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
        yield np.log(_shrink(slope, 2) * sigma + 1)
        centre = _shrink(smooth, 2)
        yield 0.7 * np.arcsinh((centre - cv2.GaussianBlur(centre, (0, 0), 1.5 * sigma)) / 2)


def _derivatives(lightness: np.ndarray, sigma: float) -> list[np.ndarray]:
    """The `DERIVATIVES` at one scale, normalised for it."""
    smooth = cv2.GaussianBlur(lightness, (0, 0), sigma)
    return [cv2.Sobel(smooth, -1, x, y, scale=sigma ** (x + y)) for x, y in DERIVATIVES]


def _local_shapes(
    x: np.ndarray, y: np.ndarray, xx: np.ndarray, yy: np.ndarray, xy: np.ndarray
) -> np.ndarray:
    """Logs of how much there is of pits, peaks, ridges, blobs and four kinds of slope, mostly
    relative to each other: 8."""
    curvature, ridge = xx + yy, _magnitude(xx - yy, 2 * xy)
    signed = [curvature, -curvature, np.abs(curvature) - ridge, y, -y]
    sizes = [*(np.maximum(each, 0) for each in signed), ridge, np.abs(x)]
    sizes.append(1.4 * np.maximum(np.abs(x), np.abs(y)))
    amounts = cv2.GaussianBlur(cv2.merge([_shrink(each, STEP) for each in sizes]), (0, 0), 0.6)
    means = amounts @ np.full((8, 1), 1 / 8, np.float32)
    return np.log(amounts + 0.3) - 0.7 * np.log(means + 0.3)
