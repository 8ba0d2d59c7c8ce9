import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pairwise_reference import enumerate_model, random_model
from scipy.special import softmax

from pgm_csa import mean_field

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs, st.integers(1, 4), st.sampled_from(["dense", "shared", "potts"]))
def test_free_energy_never_rises_and_bounds_log_z(rng, k, form):
    model = random_model(rng, 6, k, 10, form, scale=2)
    bounds = [mean_field(*model, max_sweeps=sweeps, tol=0).log_partition for sweeps in range(8)]
    assert (np.diff(bounds) >= -1e-10).all()
    assert bounds[-1] <= enumerate_model(*model)[2] + 1e-10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_when_clamps_leave_the_free_nodes_independent(dtype):
    unary, _, tables = random_model(np.random.default_rng(0), 5, 3, 4, dtype=dtype)
    star = np.array([(0, 1), (2, 0), (0, 3), (4, 0)])
    beliefs = mean_field(unary, star, tables, clamp=[1, -1, -1, -1, -1])
    unary[0, [0, 2]] = -np.inf
    nodes, edges, log_z = enumerate_model(unary, star, tables)
    assert beliefs.converged and beliefs.nodes.dtype == dtype
    assert_allclose(beliefs.nodes, nodes, atol=1e-6)
    assert_allclose(beliefs.edges, edges, atol=1e-6)
    assert beliefs.log_partition == pytest.approx(log_z, abs=1e-5)


def test_hard_zeros_are_respected():
    beliefs = mean_field([[0, 1], [0, 0.5]], [(0, 1)], np.where(np.eye(2), 0, -np.inf))
    assert_allclose(beliefs.nodes, [[0, 1], [0, 1]])
    assert beliefs.log_partition == 1.5


def test_nan_is_named():
    with pytest.raises(ValueError, match="NaN"):
        mean_field([[0, np.nan]], [], np.eye(2))


@given(rngs, st.integers(1, 9), st.sampled_from(["dense", "shared", "potts"]))
def test_a_sweep_is_the_plain_update(rng, k, form):
    unary, edges, pairwise = random_model(rng, 6, k, 10, form)
    expected, tables = softmax(unary, axis=1), np.broadcast_to(pairwise, (10, k, k))
    for node in range(6):
        fields = [t @ expected[j] for t, (i, j) in zip(tables, edges, strict=True) if i == node]
        fields += [expected[i] @ t for t, (i, j) in zip(tables, edges, strict=True) if j == node]
        expected[node] = softmax(unary[node] + sum(fields))
    assert_allclose(mean_field(unary, edges, pairwise, max_sweeps=1).nodes, expected)
