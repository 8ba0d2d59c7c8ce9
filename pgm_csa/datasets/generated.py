"""Generated scenes in which only class-specific affinities tell some classes apart."""

import numpy as np
from skimage.draw import ellipse

from pgm_csa.datasets.base import Dataset, LabelledImages

CLASSES = ["sky", "water", "grass", "sand", "bird", "boat", "sheep", "shell"]
# The four settings differ in colour. Each has its own kind of object, and all objects are pink.
SETTING_COLORS = np.array([(135, 185, 240), (30, 80, 160), (70, 150, 60), (205, 175, 110)])
OBJECT_TINTS = [(0.9, 0.0, 0.3), (1.0, 0.5, 1.0)]


def make_scenes(
    train: int = 60, validation: int = 10, test: int = 40, height: int = 96, seed: int = 0
) -> Dataset:
    """Scenes of two settings, one above the other, with pink blobs in each.

    A blob is a bird in the sky, a boat on water, a sheep on grass and a shell on sand. It looks
    the same in all four and never shares its neighbour's class, so neither its own features nor a
    reward for equal labels can name it.
    """
    rng, shape = np.random.default_rng(seed), (height, height * 4 // 3)

    def make(part: str, count: int) -> LabelledImages:
        scenes = [_scene(shape, rng) for _ in range(count)]
        names = [f"{part}_{index:03}" for index in range(count)]
        return LabelledImages([image for image, _ in scenes], [mask for _, mask in scenes], names)

    parts = make("train", train), make("validation", validation), make("test", test)
    return Dataset(dict(enumerate(CLASSES)), *parts)


def _scene(shape: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    height, width = shape
    upper, lower = np.sort(rng.choice(len(SETTING_COLORS), 2, replace=False))
    wave = np.sin(np.linspace(0, rng.uniform(3, 9), width) + rng.uniform(0, 6))
    horizon = height * (0.5 + 0.04 * wave)
    mask = np.where(np.arange(height)[:, None] < horizon, upper, lower).astype(np.int8)
    colors = SETTING_COLORS[mask] + rng.normal(0, 6, 3)
    for setting, row in ((upper, 0.23), (lower, 0.77)):
        for column in rng.choice([0.18, 0.5, 0.82], rng.integers(1, 4), replace=False):
            centre = (np.array([row, column]) + rng.uniform(-0.03, 0.03, 2)) * shape
            radii = rng.uniform([0.08, 0.12], [0.13, 0.17]) * height
            blob = ellipse(centre[0], centre[1], radii[0], radii[1], shape, rng.uniform(-0.4, 0.4))
            mask[blob] = len(SETTING_COLORS) + setting
            colors[blob] = rng.uniform(150, 255) * rng.uniform(OBJECT_TINTS[0], OBJECT_TINTS[1])
    noisy = colors + rng.normal(0, 1, colors.shape) * rng.uniform(3, 12)
    return np.clip(noisy, 0, 255).astype(np.uint8), mask
