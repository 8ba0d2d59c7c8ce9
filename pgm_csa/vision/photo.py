"""One image in the form that regions and features read."""

import os
from functools import cached_property

import cv2
import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 2**26  # 67 megapixels
MAX_CHANNELS = 512

ImageLike = np.ndarray | str | os.PathLike[str] | Image.Image


class Photo:
    """Attributes:
    pixels: (H, W, channels >= 3) float32 in [0, 1]. Grey is repeated three times.
    probabilities: (H, W, classes) float32 from another model, if any.
    """

    def __init__(self, pixels: np.ndarray, probabilities: np.ndarray | None = None) -> None:
        self.pixels = pixels
        self.probabilities = probabilities
        self.shape: tuple[int, int] = pixels.shape[:2]
        self.size = self.shape[0] * self.shape[1]
        self._resized: dict[tuple[int, int], Photo] = {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray | None]]:
        """Caches stay out of pickles, and so out of `joblib.Memory`'s keys."""
        return Photo, (self.pixels, self.probabilities)

    @property
    def rgb(self) -> np.ndarray:
        """The first three channels."""
        return np.ascontiguousarray(self.pixels[..., :3])

    @property
    def three_bands(self) -> np.ndarray:
        """The channels averaged in three groups, for algorithms that take no more."""
        if self.pixels.shape[2] == 3:
            return self.pixels
        return np.dstack([group.mean(axis=2) for group in np.array_split(self.pixels, 3, axis=2)])

    @cached_property
    def lab(self) -> np.ndarray:
        """(H, W, 3) CIE Lab, with L in [0, 100]."""
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2Lab)

    @property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    def scaled_to(self, size: int) -> "Photo":
        """The pixels alone, resampled to about `size` of them. Within 10% they stay as they are."""
        if 0.9 * size <= self.size <= 1.1 * size:
            return self
        factor = (size / self.size) ** 0.5
        height, width = (min(size, max(1, round(side * factor))) for side in self.shape)
        if (height, width) not in self._resized:
            self._resized[height, width] = Photo(resize(self.pixels, (height, width)))
        return self._resized[height, width]

    def at_most(self, size: int | None) -> "Photo":
        return self if size is None or self.size <= size else self.scaled_to(size)


def resize(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resample (H, W, channels): by area to shrink, bilinearly to enlarge."""
    method = cv2.INTER_AREA if shape[0] < values.shape[0] else cv2.INTER_LINEAR
    parts = [  # OpenCV takes four channels at a time
        cv2.resize(values[..., first : first + 4], shape[::-1], interpolation=method)
        for first in range(0, values.shape[2], 4)
    ]
    return np.dstack(parts)


def as_photo(image: ImageLike, probabilities: np.ndarray | None = None) -> Photo:
    """Read and check an image, and the class probabilities that come with it."""
    pixels = _as_unit_floats(read_pixels(image))
    if probabilities is not None:
        probabilities = _as_probabilities(probabilities, pixels.shape[:2])
    return Photo(pixels, probabilities)


def read_pixels(image: ImageLike) -> np.ndarray:
    """The image's own values, upright, as (H, W) or (H, W, channels)."""
    if isinstance(image, (str, os.PathLike)):
        with Image.open(image) as opened:
            return read_pixels(opened)
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        return np.asarray(image if image.mode[0] in "IF" else image.convert("RGB"))
    return np.asarray(image)


def _as_unit_floats(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise ValueError(
            "an image must be numbers of shape (height, width) or (height, width, channels), "
            f"not {pixels.dtype} {pixels.shape}"
        )
    pixels = np.atleast_3d(pixels)
    height, width, channels = pixels.shape
    if height * width > MAX_PIXELS or channels > MAX_CHANNELS:
        raise ValueError(
            f"an image of shape {pixels.shape} is past the limit of {MAX_PIXELS:,} pixels and "
            f"{MAX_CHANNELS} channels"
        )
    pixels = np.divide(pixels, _white_level(pixels), dtype=np.float32, order="C")
    np.clip(pixels, 0, 1, out=pixels)
    if channels in (2, 4) and (pixels[..., -1] == 1).all():  # an opaque alpha channel
        pixels = pixels[..., :-1]
    if pixels.shape[2] < 3:
        pixels = pixels[..., [0, pixels.shape[2] - 1, 0]]
    return np.ascontiguousarray(pixels)


def _white_level(pixels: np.ndarray) -> float:
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return 256**pixels.itemsize - 1
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("the image holds NaN or an infinity")
    # Interpolation overshoots a float image's range a little.
    levels, slack = {"b": ([1], 0), "f": ([1, 255], 0.25)}.get(pixels.dtype.kind, ([255, 65535], 0))
    for white in levels:
        if high <= (1 + slack) * white:
            if low >= -slack * white:
                return white
            break
    raise ValueError(f"the image's values run from {low:g} to {high:g}; scale them to [0, 1]")


def _as_probabilities(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(values, np.float32)
    height, width = shape
    if (
        values.ndim != 3
        or not values.size
        or (abs(values.shape[0] * width - values.shape[1] * height) > max(height, width))
    ):
        raise ValueError(
            f"probabilities must have shape ({height}, {width}, classes), or be a coarser map of "
            f"the same proportions, not {values.shape}"
        )
    totals = values @ np.ones(values.shape[2], np.float32)
    if not (values.min() >= 0 and np.abs(totals - 1).max() < 0.05):
        raise ValueError(
            "probabilities must be non-negative and sum to 1 over the last axis; "
            "pass logits through a softmax first"
        )
    return values if values.shape[:2] == shape else resize(values, (height, width))
