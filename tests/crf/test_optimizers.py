import numpy as np
import pytest
from crf_samples import ON_EDGES, problem_of, random_example
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from pgm_csa.crf import LBFGS, SGD, SMD, Adam, Likelihood, Linear


def labelled_trees(count):
    """With every label known, the likelihood of a tree is convex and BP gives it exactly."""
    rng = np.random.default_rng(0)
    examples = [random_example(rng) for _ in range(count)]
    for example in examples:
        example.counts[0, 0] = 1
    return examples


def last(optimizer, problem):
    return list(optimizer.minimize(problem, np.random.default_rng(0), 1))[-1]


def test_lbfgs_without_edges_is_logistic_regression():
    examples = labelled_trees(20)
    weights = last(LBFGS(tol=1e-12), problem_of([Linear(l2=2.0)], Likelihood(), examples, 7))
    features = np.concatenate([example.graph.features for example in examples])
    labels = np.concatenate([example.counts.argmax(axis=1) for example in examples])
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(features, labels)
    assert_allclose(weights.reshape(-1, 3), expected.coef_.T, atol=1e-4)


@pytest.mark.parametrize("family", ON_EDGES, ids=repr)
@pytest.mark.parametrize(
    "optimizer",
    [
        SMD(0.3, meta_rate=1.0, passes=300, average=False),
        SGD(0.3, passes=600, min_updates=0, average=False),
        Adam(0.05, passes=300),
    ],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_reaches_the_optimum_of_lbfgs(optimizer, family):
    families = [Linear(l2=3.0), clone(family).set_params(l2=3.0, rate=0.5)]
    problem = problem_of(families, Likelihood(), labelled_trees(8))
    assert_allclose(last(optimizer, problem), last(LBFGS(tol=1e-12), problem), atol=0.01)


def test_smd_grows_steps_that_are_too_small():
    problem = problem_of([Linear(l2=1.0)], Likelihood(), labelled_trees(8))
    settings = {"rate": 0.003, "passes": 60, "min_updates": 0, "average": False}
    optimum, adapted, fixed = (
        problem.evaluate(last(optimizer, problem), 0, loss=True)[0]
        for optimizer in (LBFGS(), SMD(meta_rate=100, **settings), SGD(**settings))
    )
    assert adapted - optimum < (fixed - optimum) / 3


def test_smd_stays_finite_where_bp_has_several_fixed_points():
    rng = np.random.default_rng(0)
    examples = [random_example(rng, 12, "complete") for _ in range(6)]
    problem = problem_of([Linear(), ON_EDGES[0]], Likelihood(), examples, 2)
    assert np.isfinite(last(SMD(rate=5, meta_rate=1, passes=60), problem)).all()


def test_a_small_dataset_is_repeated_to_fill_the_updates(monkeypatch):
    problem, calls = problem_of([Linear()], Likelihood(), labelled_trees(2), 1), []
    evaluate = problem.evaluate
    monkeypatch.setattr(problem, "evaluate", lambda *given: calls.append(1) or evaluate(*given))
    passes = list(SGD(passes=5, min_updates=100).minimize(problem, np.random.default_rng(0), 1))
    assert (len(passes), len(calls)) == (5, 100)
