"""Masks as counts of each label in each region."""

from typing import NamedTuple

import numpy as np

from pgm_csa.vision.partition import Partition

UNLABELLED = -1


class LabelCounts(NamedTuple):
    labels: np.ndarray  # (present,) sorted
    counts: np.ndarray  # (regions, present) pixels

    def over(self, classes: np.ndarray) -> np.ndarray:
        """(regions, classes) float32. Labels outside the sorted `classes` are left out."""
        result = np.zeros((len(self.counts), len(classes)), np.float32)
        result[:, np.isin(classes, self.labels)] = self.counts[:, np.isin(self.labels, classes)]
        return result


def as_mask(mask: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Check for (H, W) whole numbers from -1 up, and return them with an integer dtype."""
    mask = np.asarray(mask)
    if mask.ndim == 3 and mask.shape[2] == 1:
        mask = mask[..., 0]
    if mask.ndim != 2 or mask.shape != (shape or mask.shape):
        raise ValueError(
            f"a mask must have its image's shape {shape or '(H, W)'}, not {mask.shape}"
        )
    if mask.dtype.kind == "b" or (mask.dtype.kind == "f" and (mask % 1 == 0).all()):
        mask = mask.astype(np.int64)
    if mask.dtype.kind not in "iu":
        raise ValueError(f"a mask must hold whole numbers, but this {mask.dtype} one does not")
    if mask.min() < UNLABELLED:
        raise ValueError(f"a mask holds {mask.min()}; labels start at 0, and -1 is unlabelled")
    return mask


def labels_in(mask: np.ndarray) -> np.ndarray:
    """The sorted labels of a mask, without -1."""
    flat = mask.ravel()
    labels = np.unique(flat[np.r_[True, flat[1:] != flat[:-1]]])  # one pixel of each run
    return labels[labels != UNLABELLED].astype(np.int64)


def count_labels(mask: np.ndarray, labels: np.ndarray, partition: Partition) -> LabelCounts:
    """`labels` are the mask's own."""
    known = mask != UNLABELLED
    pairs = partition.segments[known] * np.int64(len(labels)) + np.searchsorted(labels, mask[known])
    counts = np.bincount(pairs, minlength=partition.count * len(labels))
    return LabelCounts(labels, counts.reshape(partition.count, len(labels)).astype(np.float32))
