"""What pgmpy asks of an engine, and the faults of its own engines that these must not share."""

import copy
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import CausalInference, Inference, VariableElimination
from pgmpy.models import DiscreteMarkovNetwork, FactorGraph, JunctionTree

from pgm_csa import JoinGraphPropagation, LoopyBeliefPropagation, MeanField
from pgm_csa.bridge.graphs import pairwise_factor_graph
from tests.bridge.models import Enumeration, causal_chain, network, random_network, sprinkler

PROPAGATORS = [JoinGraphPropagation, LoopyBeliefPropagation]
propagators = pytest.mark.parametrize("make_engine", PROPAGATORS)
# Mean field is exact where at most one free variable of a component is uncertain.
engines = pytest.mark.parametrize("make_engine", [*PROPAGATORS, MeanField])
TABLE = [[1.0, 3.0], [4.0, 2.0]]


def values(engine, variable, *arguments, **options):
    return pytest.approx(engine.query([variable], *arguments, **options).values)


def factor_graph_of(factors):
    graph = FactorGraph()
    for factor in factors:
        graph.add_edges_from((variable, factor) for variable in factor.variables)
    graph.add_factors(*factors)
    return graph


@engines
def test_answers_are_normalised_named_factors_in_the_order_asked(make_engine):
    names = {"a": ["x", "y"], "b": ["p", "q", "r"]}
    engine = make_engine(network(("ab", np.outer([1, 3], [2, 3, 5]), names)))
    joint = engine.query(["b", "a"], show_progress=False)
    assert isinstance(engine, Inference)
    assert joint == DiscreteFactor(
        ["b", "a"], [3, 2], np.outer([0.2, 0.3, 0.5], [0.25, 0.75]), names
    )
    assert joint.variables == ["b", "a"]
    apart = engine.query({"a", "b"}, joint=False)
    assert apart["b"] == joint.marginalize(["a"], inplace=False)
    assert apart["a"].get_value(a="y") == pytest.approx(0.75)
    assert engine.map_query(evidence={"a": "x"}, show_progress=False) == {"b": "r"}


@propagators
def test_map_of_a_subset_is_marginal_map(make_engine):
    engine = make_engine(network(("ab", [[0, 3], [2, 2]])))
    assert engine.map_query(["a"]) == {"a": 1}
    assert engine.map_query(["a", "b"]) == {"a": 0, "b": 1}


@engines
@pytest.mark.parametrize("n", [2, 6], ids=["edge", "ring"])
def test_map_is_consistent_on_ties(make_engine, n):
    model = network(*(((v, (v + 1) % n), 1 - np.eye(2)) for v in range(n)))
    best = make_engine(model).map_query()
    assert all(best[v] != best[(v + 1) % n] for v in range(n))


@propagators
@pytest.mark.parametrize("kind", ["FactorGraph", "JunctionTree"])
def test_every_kind_of_model(make_engine, kind):
    rng = np.random.default_rng(0)
    plain = network(("abc", rng.random((2, 3, 2))), ("bcd", rng.random((3, 2, 2))))
    model = factor_graph_of(plain.factors)
    if kind == "JunctionTree":
        model = JunctionTree([(tuple("abc"), tuple("bcd"))])
        model.add_factors(*plain.factors)
    engine = make_engine(model)
    assert sorted(engine.variables) == list("abcd")
    assert values(engine, "a", {"d": 1}) == Enumeration(plain, {"d": 1}).joint("a")


@engines
@pytest.mark.parametrize("build", [lambda model: model, lambda m: factor_graph_of(m.factors)])
@pytest.mark.parametrize(
    "likelihood", [TabularCPD("a", 2, [[0.9], [0.1]]), DiscreteFactor(["a"], [2], [9, 1])]
)
def test_virtual_evidence_counts_on_undirected_models(make_engine, build, likelihood):
    engine = make_engine(build(network(("ab", TABLE))))
    assert values(engine, "a", {"b": 0}, [likelihood]) == [9 / 13, 4 / 13]
    assert engine.map_query(["a"], {"b": 0}, [likelihood]) == {"a": 0}
    assert values(engine, "a", {"b": 0}) == [0.2, 0.8]


@engines
def test_the_model_never_changes(make_engine):
    model, before = causal_chain(), causal_chain()
    engine, likelihoods = make_engine(model), [TabularCPD("c", 2, [[0.2], [0.8]])]
    expected = Enumeration(model, {"a": 0}, likelihoods).joint("b")
    answer = engine.query(["b"], {"a": 0}, likelihoods)
    assert answer.values == pytest.approx(expected, abs=0.1 if make_engine is MeanField else 1e-9)
    engine.map_query(virtual_evidence=likelihoods)
    answer.state_names["b"].reverse()
    assert (list(model), list(model.edges)) == (list(before), list(before.edges))
    assert model.cpds == before.cpds
    assert model.states == before.states


@engines
def test_editing_an_answer_or_the_model_does_not_reach_the_engine(make_engine):
    model = network(("a", [1, 3]))
    engine = make_engine(model)
    for answer in engine.query(["a"]), engine.query(["a"], joint=False)["a"], model.factors[0]:
        answer.values[:] = 7
        answer.state_names["a"].reverse()
    assert engine.query(["a"]) == DiscreteFactor(["a"], [2], [0.25, 0.75])


@engines
def test_evidence_counts_in_a_map_query_without_variables(make_engine):
    engine = make_engine(network(("ab", TABLE)))
    assert engine.map_query(evidence={"b": 1}) == {"a": 0}
    assert engine.map_query(evidence={"a": 0, "b": 1}) == {}


@engines
@pytest.mark.parametrize("build", [lambda model: model, lambda m: factor_graph_of(m.factors)])
@pytest.mark.parametrize("first, second", [([1, 2], [1, 2]), ([1e-9, 2e-9], [2e-9, 4e-9])])
def test_equal_and_nearly_equal_factors_both_count(make_engine, build, first, second):
    assert values(make_engine(build(network(("a", first), ("a", second)))), "a") == [0.2, 0.8]


@engines
@pytest.mark.parametrize("order", [1, -1])
def test_states_line_up_by_name(make_engine, order):
    factors = [
        ("a", [1, 2, 3]),
        ("a", [1, 2, 4], {"a": ["x", "y", "z"]}),
        ("a", [5, 1, 1], {"a": ["z", "x", "y"]}),
    ]
    engine = make_engine(network(*factors[1:][::order]))
    assert engine.query(["a"]).get_value(a="z") == pytest.approx(20 / 23)
    hint = DiscreteFactor(["a"], [3], [0, 0, 1], {"a": ["y", "z", "x"]})
    assert engine.map_query(virtual_evidence=[hint]) == {"a": "x"}
    # A factor without names follows the first that has them.
    assert make_engine(network(*factors)).query(["a"]).get_value(a="z") == pytest.approx(60 / 65)


@engines
def test_a_cpd_may_list_its_parents_states_in_another_order(make_engine):
    model = causal_chain()
    table = model.get_cpds("c").values[:, ::-1]
    model.add_cpds(TabularCPD("c", 2, table, ["b"], [3], {"c": [0, 1], "b": [2, 1, 0]}))
    assert values(make_engine(model), "c", {"b": 0}) == [0.9, 0.1]


@engines
@pytest.mark.parametrize(
    "table",
    [np.float32(TABLE), np.int8(TABLE), np.asfortranarray(TABLE), np.repeat(TABLE, 2, 1)[:, ::2]],
)
def test_tables_of_any_type_and_layout(make_engine, table):
    model = network(("ab", TABLE))
    model.factors[0].values = table
    assert values(make_engine(model), "a", {"b": 1}) == [0.6, 0.4]


@engines
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_long_chain_neither_underflows_nor_overflows(make_engine, scale):
    model = network(*(((v, v + 1), scale * np.outer([1, 1], [1, 3])) for v in range(1000)))
    engine = make_engine(model)
    assert values(engine, 500) == [0.25, 0.75]
    assert engine.log_partition() == pytest.approx(np.log(2) + 1000 * np.log(4 * scale))
    assert engine.map_query(evidence={0: 0}) == dict.fromkeys(range(1, 1001), 1)


@engines
def test_disconnected_models(make_engine):
    engine = make_engine(network(("ab", TABLE), ("c", [1, 4])))
    assert engine.query(["c", "a"], {"b": 1}).values == pytest.approx(
        np.outer([0.2, 0.8], [0.6, 0.4])
    )
    assert engine.log_partition({"b": 1}) == pytest.approx(np.log(25))


@engines
@pytest.mark.parametrize("name", [0, "", (), ("x", 1), frozenset([1]), 2.5])
def test_any_hashable_name(make_engine, name):
    engine = make_engine(network(([name, "b"], TABLE, {name: [None, (1, 2)], "b": [0, 1]})))
    hint = DiscreteFactor([name], [2], [9, 1])
    assert values(engine, name, {"b": 0}, [hint]) == [9 / 13, 4 / 13]
    assert values(engine, "b", {name: None}) == [0.25, 0.75]
    assert engine.map_query([name], {"b": 0}) == {name: (1, 2)}


@engines
def test_loops_of_many_states(make_engine):
    """Here pgmpy's BeliefPropagation runs out of memory, and its message passing never ends."""
    rng, edges = np.random.default_rng(0), [(i, (i + d) % 16) for i in range(16) for d in (1, 2)]
    unary, tables = rng.normal(size=(16, 21)), rng.normal(size=(32, 21, 21)) / 100
    graph = pairwise_factor_graph(list(range(16)), list(range(21)), unary, edges, tables)
    alone = np.exp(unary[3]) / np.exp(unary[3]).sum()
    assert make_engine(graph).query([3]).values == pytest.approx(alone, rel=0.05)


@engines
@pytest.mark.parametrize("stochastic", [False, True])
def test_as_the_algorithm_of_predict(make_engine, stochastic):
    model, data = causal_chain(), pd.DataFrame({"b": [2, 0, 1, 0, 2] * 4})
    options = {"stochastic": stochastic, "seed": 0, "n_jobs": 2}
    found, expected = model.predict(data, make_engine, **options), model.predict(data, **options)
    pd.testing.assert_frame_equal(found, expected)


@engines
def test_predict_forwards_keywords(make_engine):
    hints = [TabularCPD("a", 2, [[0.999], [0.001]])]
    found = causal_chain().predict(pd.DataFrame({"b": [2]}), make_engine, virtual_evidence=hints)
    assert found["a"].tolist() == [0]


@propagators
@pytest.mark.parametrize("do", [{}, {"cloudy": "no"}, {"rain": "yes"}])
def test_inside_causal_inference(make_engine, do):
    model = sprinkler()
    engine, causal = make_engine(model), CausalInference(model)
    found = causal.query(["wet"], do, inference_algo=engine, show_progress=False)
    expected = causal.query(["wet"], do, show_progress=False)
    assert found.values == pytest.approx(expected.values, abs=1e-9 if do else 0.05)
    assert engine.exact == (bool(do) or make_engine is JoinGraphPropagation)


@propagators
def test_causal_inference_over_a_joint_adjustment_set(make_engine):
    model, options = (
        sprinkler(),
        {"adjustment_set": {"cloudy", "sprinkler"}, "show_progress": False},
    )
    causal = CausalInference(model)
    found = causal.query(["wet"], {"rain": "no"}, inference_algo=make_engine(model), **options)
    assert found.values == pytest.approx(causal.query(["wet"], {"rain": "no"}, **options).values)


@propagators
def test_a_stock_markov_network(make_engine):
    plain = random_network(np.random.default_rng(0), tree=True, states=(2, 3), widest=2)
    model = DiscreteMarkovNetwork(plain.edges)
    model.add_factors(*plain.factors)
    expected = VariableElimination(model).query([1, 2], {3: 0}).normalize(inplace=False)
    assert make_engine(model).query([1, 2], {3: 0}) == expected


@engines
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_used_engine_can_be_copied(make_engine, clone):
    engine = make_engine(causal_chain())
    answer = engine.query(["a"], {"c": 1})
    twin = clone(engine)
    assert twin.converged is None
    assert twin.query(["a"], {"c": 1}) == answer


def test_the_example_swaps_engines(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "swap_engine.py", run_name="__main__")
    _, exact, loopy = map(float, re.findall(r"off by (\S+)", capsys.readouterr().out))
    assert exact < 1e-12 < loopy < 0.1
