"""A model's answer for one image: beliefs on regions, which can be painted onto pixels."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from pgm_csa.vision.masks import UNLABELLED, as_mask, count_labels, labels_in
from pgm_csa.vision.partition import Partition


class Strokes:
    """Pixels whose labels are known."""

    def __init__(self, known: np.ndarray, shape: tuple[int, int], classes: np.ndarray) -> None:
        self.mask, self._classes = as_mask(known, shape), classes
        self._labels = labels_in(self.mask)
        for label in np.setdiff1d(self._labels, classes):
            raise ValueError(
                f"known holds {label}, which is not one of the model's classes; "
                "use -1 where nothing is known"
            )

    def evidence(self, partition: Partition) -> np.ndarray:
        """(n, k) likelihoods: a region takes a label drawn on it, in proportion to its pixels."""
        counts = count_labels(self.mask, self._labels, partition).over(self._classes)
        counts[~counts.any(axis=1)] = 1
        return counts / counts.max(axis=1, keepdims=True)


class Labeling(NamedTuple):
    partition: Partition
    marginals: np.ndarray  # (n, k)
    rejected: np.ndarray  # (n,)
    strokes: Strokes | None

    def region_labels(self, classes: np.ndarray) -> np.ndarray:
        """(n,) the most probable labels (MPM)."""
        return np.where(self.rejected, UNLABELLED, classes[self.marginals.argmax(axis=1)])

    def pixel_labels(self, classes: np.ndarray) -> np.ndarray:
        """(H, W)."""
        labels = self.region_labels(classes).take(self.partition.segments)
        if self.strokes:
            known = self.strokes.mask != UNLABELLED
            labels[known] = self.strokes.mask[known]
        return labels

    def pixel_marginals(self, classes: np.ndarray) -> np.ndarray:
        """(H, W, k) float32."""
        marginals = self.marginals.astype(np.float32).take(self.partition.segments, axis=0)
        if self.strokes:
            known = self.strokes.mask != UNLABELLED
            marginals[known] = self.strokes.mask[known][:, None] == classes
        return marginals


def average(labelings: Sequence[Labeling]) -> Labeling:
    """The mean marginals of several segmentations, on their intersection."""
    if len(labelings) == 1:
        return labelings[0]
    cells = reduce(Partition.intersect, (labeling.partition for labeling in labelings))
    parents = [(labeling, cells.parents(labeling.partition)) for labeling in labelings]
    marginals = np.mean([labeling.marginals[rows] for labeling, rows in parents], axis=0)
    rejected = np.mean([labeling.rejected[rows] for labeling, rows in parents], axis=0) > 0.5
    return Labeling(cells, marginals, rejected, labelings[0].strokes)
