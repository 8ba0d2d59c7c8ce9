"""Ways to minimise a `Problem`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from math import ceil

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator

from pgm_csa.crf.problem import Problem
from pgm_csa.parallel import parallel_map


class Optimizer(BaseEstimator, ABC):
    """Attributes:
    batch_size: graphs in an update.
    passes: over the training data, at most.
    """

    batch_size: int
    passes: int

    @abstractmethod
    def minimize(
        self, problem: Problem, rng: np.random.Generator, n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        """Yield the weights after each pass, `passes` times at most."""


class StochasticOptimizer(Optimizer):
    """Updates after each batch. A pass over a small dataset is repeated to fill `min_updates`."""

    min_updates: int

    def schedule(self, problem: Problem, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """For each pass, rows of a batch and the seed of its noise."""
        batches = len(problem.shares)
        for _ in range(self.passes):
            repeats = ceil(max(1, self.min_updates) / (self.passes * batches))
            order = np.concatenate([rng.permutation(batches) for _ in range(repeats)])
            yield np.column_stack([order, rng.integers(2**32, size=len(order))])


class SGD(StochasticOptimizer):
    """Sequential updates, as in Batra et al.

    Args:
        rate: the step is rate x the family's rate / sqrt(mean nodes of a graph).
        average: return the mean of the iterates, weighted by their number, not the last one.
    """

    def __init__(
        self,
        rate: float = 2.5,
        passes: int = 15,
        min_updates: int = 4000,
        batch_size: int = 1,
        average: bool = True,
    ) -> None:
        self.rate = rate
        self.passes = passes
        self.min_updates = min_updates
        self.batch_size = batch_size
        self.average = average

    def minimize(
        self, problem: Problem, rng: np.random.Generator, n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        weights, mean, updates = problem.prior.copy(), problem.prior.copy(), count(1)
        steps = problem.rates * (self.rate / problem.mean_nodes**0.5)
        for one_pass in self.schedule(problem, rng):
            for batch, seed in one_pass:
                _, gradient = problem.evaluate(weights, batch, seed)
                weights -= steps * gradient
                mean += (weights - mean) * (2 / (next(updates) + 1))
            yield (mean if self.average else weights).copy()


class SMD(StochasticOptimizer):
    """Stochastic meta-descent (Schraudolph): a step size for each weight, itself learned.

        steps   <- steps max(1/2, 1 - meta_rate g v)
        weights <- weights - steps g
        v       <- decay v - steps (g + decay H v)

    Products are elementwise, and H v is a finite difference of gradients on the same batch.
    `rate` sets the first steps as in `SGD`.
    """

    def __init__(
        self,
        rate: float = 1.0,
        meta_rate: float = 0.02,
        decay: float = 0.99,
        passes: int = 15,
        min_updates: int = 0,
        batch_size: int = 5,
    ) -> None:
        self.rate = rate
        self.meta_rate = meta_rate
        self.decay = decay
        self.passes = passes
        self.min_updates = min_updates
        self.batch_size = batch_size

    def minimize(
        self, problem: Problem, rng: np.random.Generator, n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        weights, trace = problem.prior.copy(), np.zeros_like(problem.prior)
        steps = problem.rates * (self.rate / problem.mean_nodes**0.5)
        for one_pass in self.schedule(problem, rng):
            for batch, seed in one_pass:
                _, gradient = problem.evaluate(weights, batch, seed)
                # Long enough to rise above BP's tolerance.
                nudge = 0.01 / max(float(np.linalg.norm(trace)), 1e-12)
                _, nudged = problem.evaluate(weights + nudge * trace, batch, seed)
                curvature = (nudged - gradient) / nudge
                # The cap mirrors the floor: one wild batch must not throw the steps far out.
                steps *= np.clip(1 - self.meta_rate * gradient * trace, 0.5, 2)
                weights -= steps * gradient
                trace = self.decay * trace - steps * (gradient + self.decay * curvature)
            yield weights.copy()


class Adam(StochasticOptimizer):
    """Adam (Kingma and Ba), with a rate that falls linearly to zero."""

    def __init__(
        self, rate: float = 0.03, passes: int = 8, min_updates: int = 200, batch_size: int = 8
    ) -> None:
        self.rate = rate
        self.passes = passes
        self.min_updates = min_updates
        self.batch_size = batch_size

    def minimize(
        self, problem: Problem, rng: np.random.Generator, n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        weights, updates = problem.prior.copy(), 0
        mean, square = np.zeros_like(weights), np.zeros_like(weights)
        for one_pass in self.schedule(problem, rng):
            for batch, seed in one_pass:
                _, gradient = problem.evaluate(weights, batch, seed)
                rate = self.rate * (1 - updates / (self.passes * len(one_pass)))
                updates += 1
                mean += (gradient - mean) * (0.1 / (1 - 0.9**updates))
                square += (gradient**2 - square) * (0.01 / (1 - 0.99**updates))
                weights -= rate * problem.rates * mean / (np.sqrt(square) + 1e-8)
            yield weights.copy()


class LBFGS(Optimizer):
    """SciPy's L-BFGS on all the data, without jitter. A pass is an iteration."""

    def __init__(self, passes: int = 200, tol: float = 1e-6, batch_size: int = 32) -> None:
        self.passes = passes
        self.tol = tol
        self.batch_size = batch_size

    def minimize(
        self, problem: Problem, rng: np.random.Generator, n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        dtype, batches = problem.prior.dtype, range(len(problem.shares))

        def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights.astype(dtype)
            parts = parallel_map(lambda i: problem.evaluate(weights, i, loss=True), batches, n_jobs)
            losses, gradients = zip(*parts, strict=True)
            return float(problem.shares @ losses), problem.shares @ np.array(gradients)

        iterates: list[np.ndarray] = []
        minimize(
            evaluate,
            problem.prior.astype(float),
            method="L-BFGS-B",
            jac=True,
            tol=self.tol,
            callback=lambda weights: iterates.append(weights.astype(dtype)),
            options={"maxiter": self.passes},
        )
        return iter(iterates)
