"""Local descriptors on a grid of one point in every 4 x 4 pixels."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgm_csa.vision.photo import Photo, resize

STEP = 4
ORIENTATIONS = 8
# Where each entry of a descriptor goes when left and right are swapped.
MIRRORED_SIFT = np.roll(
    np.arange(384).reshape(3, 4, 4, ORIENTATIONS)[:, :, ::-1, ::-1], 5, 3
).ravel()
MIRRORED_LAYOUT = np.arange(54).reshape(3, 3, 6)[:, ::-1].ravel()


def local_descriptors(photo: Photo) -> list[np.ndarray]:
    """Gradient, colour layout, texture and colour contrast descriptors, each (rows, columns, d)."""
    rows, columns = (max(1, round(side / STEP)) for side in photo.shape)
    lab = resize(photo.lab, (rows * STEP, columns * STEP))
    lightness = np.ascontiguousarray(lab[..., 0])
    colors = _shrink(lab, STEP) / np.array([20, 8, 8], np.float32)
    return [
        _half_mirrored(_root_sift(lightness), MIRRORED_SIFT),
        _half_mirrored(_color_layout(lab), MIRRORED_LAYOUT),
        np.dstack([colors, *_filter_energies(lightness)]),
        np.dstack([colors, *_color_contrasts(lab)]),
    ]


def _half_mirrored(descriptors: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Mirror the black squares of a chessboard. A region then looks nearly the same facing left
    or right, which does the work of mirrored training images at no cost."""
    for first in (0, 1):
        descriptors[first::2, first::2] = descriptors[first::2, first::2].take(mirrored, axis=2)
    return descriptors


def _shrink(values: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(values, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _layout(cells: np.ndarray, count: int, spacing: int, stride: int) -> np.ndarray:
    """`count` x `count` cells, `spacing` apart, around every `stride`-th cell, side by side."""
    span = (count - 1) * spacing + 1
    before = (span - stride + 1) // 2
    padded = np.pad(cells, [(before, span - 1 - before)] * 2 + [(0, 0)], "symmetric")
    windows = sliding_window_view(padded, (span, span), (0, 1))
    chosen = windows[::stride, ::stride, :, ::spacing, ::spacing]
    return chosen.transpose(0, 1, 3, 4, 2).reshape(*chosen.shape[:2], -1)


def _root_sift(lightness: np.ndarray) -> np.ndarray:
    """4 x 4 histograms of orientation with cells of 2, 4 and 8 pixels, square-rooted: 384."""
    scales = []
    for cell, blur in ((2, 0.5), (4, 0.8), (8, 1.4)):
        smooth, factor = cv2.GaussianBlur(lightness, (0, 0), blur), 1 if cell < 8 else 2
        smooth = _shrink(smooth, factor)
        slopes = np.dstack([cv2.Sobel(smooth, -1, *order, ksize=1) for order in ((1, 0), (0, 1))])
        angles = np.arange(ORIENTATIONS) * (2 * np.pi / ORIENTATIONS)
        along = slopes @ np.array([np.cos(angles), np.sin(angles)], np.float32)
        # A cosine cut off at 45 degrees shares each gradient between its two nearest bins.
        along -= np.sqrt(0.5 * np.square(slopes) @ np.ones((2, 1), np.float32))
        cells = _shrink(np.maximum(along, 0, out=along), 2 // factor)
        cells = cv2.GaussianBlur(cells, (0, 0), cell / 5)
        histograms = _layout(np.sqrt(cells), 4, cell // 2, 2)
        norms = np.sqrt(np.einsum("ijk,ijk->ij", histograms, histograms) + 0.2)  # flat stays small
        scales.append(histograms / norms[..., None])
    return np.dstack(scales)


def _color_layout(lab: np.ndarray) -> np.ndarray:
    """Lab means and deviations in 3 x 3 cells of the grid: 54."""
    values = lab * np.array([0.5, 1, 1], np.float32)
    means = _shrink(values, STEP)
    deviations = np.sqrt(np.maximum(_shrink(values**2, STEP) - means**2, 0))
    return _layout(np.dstack([means, 8 * np.sqrt(deviations)]), 3, 1, 1)


def _filter_energies(lightness: np.ndarray) -> Iterator[np.ndarray]:
    """Log magnitudes of five derivatives at four scales: 20."""
    for sigma in (0.5, 1, 2, 4):
        smooth = cv2.GaussianBlur(lightness, (0, 0), sigma)
        for x_order, y_order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1)):
            response = np.abs(cv2.Sobel(smooth, -1, x_order, y_order))
            yield np.log(_shrink(response, STEP) * sigma ** (x_order + y_order) + 1)


def _color_contrasts(lab: np.ndarray) -> Iterator[np.ndarray]:
    """Slope and centre minus surround of L, a and b at three scales: 18."""
    half = _shrink(lab, 2)
    for sigma in (0.4, 1, 2):
        smooth = cv2.GaussianBlur(half, (0, 0), sigma)
        slope = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
        yield np.log(_shrink(slope, STEP // 2) * sigma + 1)
        centre = _shrink(smooth, STEP // 2)
        yield 0.7 * np.arcsinh((centre - cv2.GaussianBlur(centre, (0, 0), 1.5 * sigma)) / 2)
