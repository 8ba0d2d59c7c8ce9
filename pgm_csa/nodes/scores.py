"""Node models that classify regions, and hand the CRF out-of-fold scores.

A classifier's scores on its own training data are too good, so a CRF trained on them would learn
to ignore its neighbours.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from pgm_csa.nodes.base import Encoded, NodeModel, Sample

LOWEST_LOG_PROBABILITY = -12.0


class Rows(NamedTuple):
    """The regions of all training images."""

    features: list[np.ndarray]  # (n, d) for each image: never joined, to spare the memory
    counts: np.ndarray  # (N, k)
    folds: np.ndarray  # (N,) from 0

    def take(self, indices: np.ndarray) -> np.ndarray:
        """(indices, d) float32 features."""
        starts = np.cumsum([0, *map(len, self.features)])
        images = np.searchsorted(starts, indices, side="right") - 1
        result = np.empty((len(indices), self.features[0].shape[1]), np.float32)
        for image in np.unique(images):
            result[images == image] = self.features[image][indices[images == image] - starts[image]]
        return result


class ScoreModel(NodeModel):
    """Attributes:
    folds: how many parts the training images are split into.
    """

    attribute = "scores"
    folds: int

    @abstractmethod
    def fit_scores(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> np.ndarray:
        """Learn from all rows, and return (N, k) scores, each learned without its own fold."""

    @abstractmethod
    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, k) log-probabilities, up to a constant in each row."""

    def fit_encode(
        self, samples: Sequence[Sample], rng: np.random.Generator, n_jobs: int | None
    ) -> list[Encoded]:
        if self.folds < 2:
            raise ValueError(f"folds must be at least 2, not {self.folds}")
        counts = np.concatenate([sample.counts for sample in samples])
        folds = _deal(samples, counts, self.folds, rng)
        scores = self.fit_scores(Rows([s.features for s in samples], counts, folds), rng, n_jobs)
        # Where only one fold holds a class, its out-of-fold scores say nothing of the final model.
        folds_with_class = sum(counts[folds == fold].any(axis=0) for fold in np.unique(folds))
        counts = counts * (folds_with_class > 1)
        starts = np.cumsum([len(sample.areas) for sample in samples[:-1]], dtype=int)
        parts = zip(samples, np.split(scores, starts), np.split(counts, starts), strict=True)
        return [Encoded(with_context(part, s.areas), known) for s, part, known in parts]

    def encode(self, features: np.ndarray, areas: np.ndarray) -> np.ndarray:
        return with_context(self.scores(features), areas)


def with_context(scores: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(n, rows k), as the `Scores` family reads it: each region's log-probabilities, then its
    probabilities and how strongly the whole image shows each class."""
    logs = np.maximum(log_softmax(scores, axis=1), LOWEST_LOG_PROBABILITY)
    probabilities = np.exp(logs)
    rows = [logs, probabilities, np.log(areas @ probabilities + 0.003), areas @ logs / 3]
    return np.hstack(np.broadcast_arrays(*rows), dtype=np.float32)


def _deal(
    samples: Sequence[Sample], counts: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Whole images go to folds, since the regions of one image are alike. With fewer images than
    folds, regions go one by one."""
    groups = np.repeat([sample.group for sample in samples], [len(s.areas) for s in samples])
    if len(np.unique(groups[counts.any(axis=1)])) < folds:
        groups = np.arange(len(groups))
    # Dealing in order of the rarest class present spreads every class over the folds.
    totals = np.zeros((groups.max() + 1, counts.shape[1]))
    np.add.at(totals, groups, counts)
    rarity = np.argsort(np.argsort((totals > 0).sum(axis=0)))
    rarest = np.where(totals > 0, rarity, len(rarity)).min(axis=1)
    return (np.argsort(np.lexsort([rng.random(len(rarest)), rarest])) % folds)[groups]
