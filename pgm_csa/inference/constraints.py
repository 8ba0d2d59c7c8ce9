"""What a model's hard zeros allow: which states are left, and which assignments."""

import numpy as np

from pgm_csa.inference.factors import Factors

DEAD_ENDS = 100_000  # before the search for a possible assignment gives up


def states_left(model: Factors, evidence: np.ndarray) -> np.ndarray | None:
    """A mask of all states, without those that one row of evidence and the hard zeros rule out.

    None if that leaves a variable no state.
    """
    observed = evidence >= 0
    allowed = ~observed.repeat(model.cardinalities)
    allowed[model.state_starts[:-1][observed] + evidence[observed]] = True
    return allowed if model.kernel.prune(allowed.view(np.uint8)) else None


def polish(model: Factors, evidence: np.ndarray, states: np.ndarray) -> None:
    """Make a guess possible and then locally best, in place; or -1 if nothing is possible."""
    if model.kernel.any_zero and model.kernel.log_score(states) == -np.inf:
        allowed = states_left(model, evidence)
        found = allowed is not None and model.kernel.repair(
            states, allowed.view(np.uint8), DEAD_ENDS
        )
        if found is None:
            raise ValueError(
                f"found no assignment that meets the hard constraints in {DEAD_ENDS:,} attempts"
            )
        if not found:
            states[:] = -1
            return
    model.kernel.climb(states, (evidence < 0).nonzero()[0])
