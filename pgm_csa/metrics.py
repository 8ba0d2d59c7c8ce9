"""Scores of label maps. Unlabelled pixels count for nothing, and a reject (-1) is an error."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pgm_csa.vision.masks import UNLABELLED, as_mask, labels_in


@dataclass(frozen=True)
class Confusion:
    """Attributes:
    labels: (k,) every label that is true or predicted somewhere, sorted.
    matrix: (k, k + 1) pixels by true label and predicted label; the last column is rejects.
    """

    labels: np.ndarray
    matrix: np.ndarray

    @property
    def pixel_accuracy(self) -> float:
        return float(self.matrix.trace() / self.matrix.sum())

    @property
    def class_accuracies(self) -> np.ndarray:
        """(k,); NaN for a label that is never true."""
        totals = self.matrix.sum(axis=1)
        return self.matrix.diagonal() / np.where(totals, totals, np.nan)

    @property
    def class_average(self) -> float:
        return float(np.nanmean(self.class_accuracies))

    @property
    def ious(self) -> np.ndarray:
        """(k,) intersection over union."""
        hits = self.matrix.diagonal()
        return hits / (self.matrix.sum(axis=1) + self.matrix.sum(axis=0)[:-1] - hits)

    @property
    def mean_iou(self) -> float:
        return float(self.ious.mean())


def confusion(masks: Iterable[np.ndarray], predictions: Iterable[np.ndarray]) -> Confusion:
    """Compare label maps pair by pair, holding one pair at a time."""
    pixels: Counter[tuple[int, int]] = Counter()
    for mask, prediction in zip(masks, predictions, strict=True):
        prediction = as_mask(prediction)
        mask = as_mask(mask, prediction.shape)
        for label in labels_in(mask).tolist():
            guesses, counts = np.unique(prediction[mask == label], return_counts=True)
            pixels.update({(label, g): c for g, c in zip(guesses.tolist(), counts, strict=True)})
    if not pixels:
        raise ValueError("the masks have no labelled pixel to score")
    labels = sorted({label for pair in pixels for label in pair} - {UNLABELLED})
    position = {label: index for index, label in enumerate([*labels, UNLABELLED])}
    matrix = np.zeros((len(labels), len(labels) + 1), np.int64)
    for (label, guess), count in pixels.items():
        matrix[position[label], position[guess]] = count
    return Confusion(np.array(labels), matrix)
