"""The form that every published or generated dataset takes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LabelledImages:
    images: list[np.ndarray]  # (H, W, 3) uint8
    masks: list[np.ndarray]  # (H, W), -1 where unlabelled
    names: list[str]

    def __len__(self) -> int:
        return len(self.images)

    def __add__(self, other: "LabelledImages") -> "LabelledImages":
        return LabelledImages(
            self.images + other.images, self.masks + other.masks, self.names + other.names
        )

    def select(self, indices: Iterable[int]) -> "LabelledImages":
        chosen = list(indices)
        return LabelledImages(
            [self.images[i] for i in chosen],
            [self.masks[i] for i in chosen],
            [self.names[i] for i in chosen],
        )

    def made_up_of(self, labels: Iterable[int]) -> "LabelledImages":
        """The images that hold no other label."""
        allowed = [-1, *labels]
        return self.select(i for i, mask in enumerate(self.masks) if np.isin(mask, allowed).all())

    def split(self, train_share: float, seed: int) -> tuple["LabelledImages", "LabelledImages"]:
        """Two random parts."""
        order = np.random.default_rng(seed).permutation(len(self))
        cut = round(train_share * len(self))
        return self.select(order[:cut]), self.select(order[cut:])


@dataclass(frozen=True)
class Dataset:
    classes: dict[int, str]  # names by label, as `fit` takes them
    train: LabelledImages
    validation: LabelledImages
    test: LabelledImages

    @property
    def all(self) -> LabelledImages:
        return self.train + self.validation + self.test
