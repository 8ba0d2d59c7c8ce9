import copy
import pickle

import numpy as np
import pytest
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import BeliefPropagation, VariableElimination
from pgmpy.models import FactorGraph

from pgm_csa import JoinGraphPropagation, LoopyBeliefPropagation, loopy_bp
from pgm_csa.bridge.graphs import pairwise_factor_graph, pairwise_markov_network

VARIABLES, STATES = ["r0", "r1", "r2", "r3"], ["sky", "grass", "cow"]
LOOP = np.array([[0, 1], [2, 1], [2, 3], [0, 3], [0, 2]])
builders = pytest.mark.parametrize("build", [pairwise_factor_graph, pairwise_markov_network])


def potentials(edges):
    rng = np.random.default_rng(0)
    return rng.normal(size=(4, 3)), edges, rng.normal(size=(len(edges), 3, 3))


def marginal_of_first(unary, edges, pairwise):
    states = np.indices([3] * 4)
    logs = sum(unary[v, states[v]] for v in range(4))
    for (i, j), table in zip(edges, pairwise, strict=True):
        logs = logs + table[states[i], states[j]]
    weights = np.exp(logs).sum(axis=(1, 2, 3))
    return weights / weights.sum()


@builders
@pytest.mark.parametrize("edges", [LOOP, LOOP[:1], LOOP[:0]], ids=["loop", "isolated", "no edges"])
def test_stock_pgmpy_accepts_the_model(build, edges):
    arrays = potentials(edges)
    model = build(VARIABLES, STATES, *arrays)
    assert model.check_model()
    assert not isinstance(model, FactorGraph) or FactorGraph.check_model(model)
    engines = [VariableElimination, JoinGraphPropagation] + [BeliefPropagation] * (edges is LOOP)
    for engine in engines:
        answer = engine(model).query(["r0"], show_progress=False)
        assert answer.values / answer.values.sum() == pytest.approx(marginal_of_first(*arrays))
    assert model.states == dict.fromkeys(VARIABLES, STATES)


@builders
def test_repeated_edges_all_count(build):
    unary, edges, pairwise = potentials(np.array([[0, 1], [0, 1], [1, 0], [1, 2]]))
    pairwise[1] = pairwise[0]
    model = build(VARIABLES, STATES, unary, edges, pairwise)
    answer = VariableElimination(model).query(["r0"]).normalize(inplace=False)
    assert answer.values == pytest.approx(marginal_of_first(unary, edges, pairwise))


@builders
def test_loopy_engine_matches_loopy_bp(build):
    unary, edges, pairwise = potentials(LOOP)
    engine = LoopyBeliefPropagation(build(VARIABLES, STATES, unary + 1000, edges, pairwise - 1000))
    answers = engine.query(VARIABLES[1:], {"r0": "cow"}, joint=False)
    expected = loopy_bp(unary, edges, pairwise, tol=1e-9, clamp=[2, -1, -1, -1]).nodes[1:]
    assert np.array([answer.values for answer in answers.values()]) == pytest.approx(expected, 1e-5)


@builders
@pytest.mark.parametrize(
    "clone", [lambda m: m.copy(), copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_is_valid_and_independent(build, clone):
    model = build(VARIABLES, STATES, *potentials(LOOP))
    twin = clone(model)
    assert type(twin) is type(model)
    assert twin.check_model()
    assert twin.factors == model.factors
    assert not isinstance(twin, FactorGraph) or FactorGraph.check_model(twin)
    twin.factors[0].values[0] = 7
    assert model.factors[0].values[0] != 7


def test_edits_to_a_factor_graph_are_honoured():
    unary, edges, pairwise = potentials(LOOP)
    graph = pairwise_factor_graph(VARIABLES, STATES, unary, edges, pairwise)
    graph.remove_factors(*graph.factors[-2:])
    extra = DiscreteFactor(["r1"], [3], [1, 2, 5], {"r1": STATES})
    graph.add_factors(extra)
    graph.add_edge("r1", extra)
    assert graph.check_model()
    graph.factors[0].values[1] *= 3
    unary[1] += np.log([1, 2, 5])
    unary[0, 1] += np.log(3)
    expected = marginal_of_first(unary, edges[:-2], pairwise[:-2])
    assert LoopyBeliefPropagation(graph).query(["r0"]).values == pytest.approx(expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda graph: graph.add_node("r4"),
        lambda graph: graph.add_edge("r0", "r1"),
        lambda graph: graph.remove_node(graph.factors[0]),
        lambda graph: graph.remove_node("r0"),
        lambda graph: graph.add_factors(DiscreteFactor(["r0"], [2], [1, 1])),
    ],
)
def test_the_check_finds_a_broken_graph(damage):
    graph = pairwise_factor_graph(VARIABLES, STATES, *potentials(LOOP))
    damage(graph)
    with pytest.raises(ValueError, match="factor"):
        graph.check_model()


def test_names_must_fit_the_potentials():
    with pytest.raises(ValueError, match="4 distinct variables"):
        pairwise_factor_graph(["a", "b", "c", "a"], STATES, *potentials(LOOP))
