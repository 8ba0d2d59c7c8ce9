"""Stopping on held-out graphs."""

from collections.abc import Sequence

import numpy as np

from pgm_csa.crf.graph import Example

MIN_HELD_OUT_GROUPS = 4  # a score on fewer is too noisy to stop on


def hold_out(examples: Sequence[Example], fraction: float) -> tuple[list[Example], list[Example]]:
    """The examples to train on, and the first groups, held out."""
    if not 0 <= fraction < 1:
        raise ValueError(f"validation_fraction must be in [0, 1), not {fraction}")
    groups = list(dict.fromkeys(example.group for example in examples))
    count = int(fraction * len(groups))
    held = set(groups[:count] if count >= MIN_HELD_OUT_GROUPS else ())
    return [e for e in examples if e.group not in held], [e for e in examples if e.group in held]


def is_clearly_worse(scores: np.ndarray, best: np.ndarray) -> bool:
    """Whether the graphs' `scores` fall short by more than two standard errors.

    A few held-out graphs score noisily, and stopping at their best pass often stops far too soon.
    """
    losses = best - scores
    return bool(losses.mean() > 2 * losses.std() / max(len(losses) - 1, 1) ** 0.5)
