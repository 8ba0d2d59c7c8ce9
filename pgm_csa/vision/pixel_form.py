"""What the numbers in a dataset's images mean: which is white, and which channel is alpha.

One image cannot say. A dark 16-bit photo looks like a bright 12-bit one, and a saturated infrared
band like opacity. So a model settles both on its training set, and reads every image that way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

Levels = tuple[float, float]  # black and white

SAMPLED_PIXELS = 2**14
OUTLIERS = 0.001  # the share of hot and dead pixels that may be clipped
OVERSHOOT = 0.25  # interpolation takes floats a little past their range


class Reading(NamedTuple):
    """All that is kept of one image in settling its dataset's form."""

    shape: tuple[int, int]
    kind: str
    lows: np.ndarray  # (channels,)
    highs: np.ndarray  # (channels,)
    opaque: float  # the share of pixels at which the last channel has its greatest value

    @classmethod
    def of(cls, stored: np.ndarray) -> "Reading":
        stored = np.atleast_3d(stored)
        step = max(1, int((stored.shape[0] * stored.shape[1] / SAMPLED_PIXELS) ** 0.5))
        kind, channels = _kind(stored), stored.shape[2]
        lows = highs = np.zeros(channels)
        if kind != "bytes":
            _check_finite(stored)
            sample = stored[::step, ::step].reshape(-1, channels).astype(float)
            lows, highs = np.quantile(sample, [OUTLIERS, 1 - OUTLIERS], axis=0, method="nearest")
        last = stored[::step, ::step, -1]
        opaque = np.mean(last == last.max()) if channels in (2, 4) and last.any() else 0
        return cls(stored.shape[:2], kind, lows, highs, float(opaque))


@dataclass(frozen=True)
class PixelForm:
    """Attributes:
    channels: without alpha. Grey (1) and colour (3) are converted to each other.
    integers, floats: the levels of images with more than 8 bits; None if the dataset has none.
    """

    channels: int
    integers: Levels | None = None
    floats: Levels | None = None

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "PixelForm":
        """A second or fourth channel is alpha if it is mostly opaque, or only some have it."""
        counts = [len(reading.lows) for reading in readings]
        channels = max(set(counts), key=counts.count)
        mostly_opaque = np.mean([reading.opaque for reading in readings]) > 0.5
        if channels <= 4 and (len(set(counts)) > 1 or mostly_opaque):
            channels = 3 if max(counts) > 2 else 1

        def levels(kind: str) -> Levels | None:
            alike = [reading for reading in readings if reading.kind == kind]
            if not alike:
                return None
            low = min(r.lows[: _without_alpha(len(r.lows), channels)].min() for r in alike)
            high = max(r.highs[: _without_alpha(len(r.highs), channels)].max() for r in alike)
            return _round_levels(kind, float(low), float(high))

        return cls(channels, levels("integers"), levels("floats"))

    def check_channels(self, count: int) -> None:
        if count != self.channels and not (self.channels in (1, 3) and count <= 4):
            raise ValueError(
                f"the image has {count} channels, but the training images have {self.channels}"
            )

    def _levels(self, stored: np.ndarray) -> Levels:
        """The dataset's or, for a kind of number that it lacks, those of an ordinary photo."""
        kind = _kind(stored)
        if kind == "bytes":
            return 0, 1 if stored.dtype == bool else 255
        if known := self.integers if kind == "integers" else self.floats:
            return known
        own = PixelForm.of([Reading.of(stored)])._levels(stored)
        for white in (1, 255) if kind == "floats" else (255, 65535):
            if own[0] == 0 and own[1] <= white and (white <= 255 or own[1] > white / 16):
                return 0, white
        raise ValueError(
            f"the image's values run from {stored.min():g} to {stored.max():g}, and no training "
            f"image was {stored.dtype}, so its white is unknown; scale it to [0, 1]"
        )

    def conversion(self, stored: np.ndarray) -> tuple[int, bool, Levels]:
        """How many of the image's channels are kept, whether they turn grey, and its levels."""
        count = np.atleast_3d(stored).shape[2]
        self.check_channels(count)
        kept = _without_alpha(count, self.channels)
        return kept, kept > self.channels, self._levels(stored)

    def to_unit_floats(self, stored: np.ndarray) -> np.ndarray:
        """(H, W, channels >= 3) float32 in [0, 1]."""
        kept, to_grey, (black, white) = self.conversion(stored)
        stored = np.atleast_3d(stored)[..., :kept]
        if _kind(stored) == "bytes":
            pixels = np.divide(stored, white, dtype=np.float32, order="C")
        else:
            _check_finite(stored)
            shifted = np.subtract(stored, black, dtype=float) if black else stored
            pixels = np.divide(shifted, white - black, dtype=np.float32, order="C")
            if np.mean(np.abs(pixels[::4, ::4] - 0.5) > 1.5) > 0.25:
                raise ValueError(
                    f"the image's values run from {stored.min():g} to {stored.max():g}, but those "
                    f"of the training images from {black:g} to {white:g}; scale it alike"
                )
            np.clip(pixels, 0, 1, out=pixels)
        if to_grey:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
        return pixels.take([0, -1, 0], axis=2) if pixels.shape[2] < 3 else pixels


def _kind(stored: np.ndarray) -> str:
    if stored.dtype in (np.uint8, bool):
        return "bytes"
    return "floats" if stored.dtype.kind == "f" else "integers"


def _without_alpha(count: int, channels: int) -> int:
    return count - 1 if channels in (1, 3) and count in (2, 4) else count


def _check_finite(stored: np.ndarray) -> None:
    if stored.dtype.kind == "f" and not np.isfinite([stored.min(), stored.max()]).all():
        raise ValueError("the image holds NaN or an infinity")


def _round_levels(kind: str, low: float, high: float) -> Levels:
    """The usual range that holds the values: up to 1, or to the top of 8 or more bits."""
    if low < -OVERSHOOT * high:
        return low, high if high > low else 0.0
    reach = high / (1 + OVERSHOOT) if kind == "floats" else high
    if kind == "floats" and reach <= 16:
        return 0.0, 1.0 if reach == 0 or 1 / 16 < reach <= 1 else high
    return 0.0, 2.0 ** max(8, int(np.ceil(np.log2(reach + 1)))) - 1
