"""Colours for labels, and label maps painted over their images."""

from collections.abc import Mapping

import cv2
import numpy as np

from pgm_csa.vision.masks import as_mask, labels_in
from pgm_csa.vision.photo import ImageLike, as_photo

Color = tuple[int, int, int]

# Tableau's ten, which are told apart most easily, then their lighter shades.
_FIRST_COLORS = bytes.fromhex(
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 c7c7c7 dbdb8d 9edae5"
)


def label_color(label: int, colors: Mapping[int, Color] | None = None) -> Color:
    """The label's entry in `colors`, or else a colour that is the same in every picture."""
    if colors and label in colors:
        return colors[label]
    if 3 * label < len(_FIRST_COLORS):
        red, green, blue = _FIRST_COLORS[3 * label : 3 * label + 3]
    else:  # steps with no common period keep later labels apart
        red, green, blue = (int(255 * (label * step % 1)) for step in (0.8192, 0.6710, 0.5497))
    return red, green, blue


def paint_labels(
    image: ImageLike,
    labels: np.ndarray,
    colors: Mapping[int, Color] | None = None,
    opacity: float = 0.65,
) -> np.ndarray:
    """(H, W, 3) uint8. Labelled pixels are turned grey and then tinted, so that a label has one
    hue whatever lies under it."""
    picture = cv2.convertScaleAbs(as_photo(image).rgb, alpha=255)
    labels = as_mask(labels, picture.shape[:2])
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    for label in labels_in(labels).tolist():
        tint = np.array(label_color(label, colors))
        shades = opacity * tint + (1 - opacity) * np.arange(256)[:, None]
        inside = labels == label
        picture[inside] = shades.round().astype(np.uint8)[grey[inside]]
    return picture
