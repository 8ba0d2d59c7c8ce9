from types import SimpleNamespace

import numpy as np
import pytest
from crf_samples import random_example

from pgm_csa.crf import LBFGS, GraphCRF, OneVsRest

# Rows are nodes: claimed by the second alone, by the first two, and by none.
BELIEFS = np.array([[0.1, 0.6, 0.4], [0.55, 0.99, 0.2], [0.1, 0.2, 0.45]])


@pytest.mark.parametrize(
    ("voting", "winners"), [("strength", [1, 0, 2]), ("confidence", [1, 1, 2])]
)
@pytest.mark.parametrize("reject", [True, False])
def test_votes(voting, winners, reject):
    model = OneVsRest(GraphCRF(), voting, reject)
    model.strengths_ = np.array([0.95, 0.8, 0.99])
    model.crfs_ = [
        SimpleNamespace(marginals=lambda *_, p=p: np.column_stack([1 - p, p])) for p in BELIEFS.T
    ]
    votes, rejected = model.classify(None)
    assert votes.argmax(axis=1).tolist() == winners
    assert votes.sum(axis=1) == pytest.approx(1)
    assert rejected.tolist() == [False, False, reject]


def test_strength_is_training_accuracy_and_evidence_wins():
    example = random_example(np.random.default_rng(0), 40)
    example.counts[1] = 0
    model = OneVsRest(GraphCRF(pairwise="none", optimizer=LBFGS())).fit_examples([example])
    for label, (crf, strength) in enumerate(zip(model.crfs_, model.strengths_, strict=True)):
        claims = crf.marginals(example.graph).argmax(axis=1)
        assert strength == pytest.approx(np.mean(claims[2:] == example.counts[2:, label]))
    votes, rejected = model.classify(example.graph, np.eye(3)[np.arange(40) % 3])
    assert (votes.argmax(axis=1) == np.arange(40) % 3).all()
    assert not rejected.any()
