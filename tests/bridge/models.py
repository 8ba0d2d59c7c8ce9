"""Random pgmpy models, and the enumeration that engines are held against."""

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from scipy.special import logsumexp

from pgm_csa.bridge.graphs import markov_network


def network(*factors):
    """A Markov network from (variables, table) or (variables, table, state names)."""
    made = [
        DiscreteFactor(list(scope), np.shape(table), table, *names)
        for scope, table, *names in factors
    ]
    return markov_network(dict.fromkeys(v for factor in made for v in factor.variables), made)


def random_network(rng, n=7, tree=False, zeros=0.0, scale=1.0, states=(1, 4), widest=3):
    counts = rng.integers(states[0], states[1] + 1, n)
    order = rng.permutation(n).tolist()
    scopes = [[v] for v in range(n)]
    if tree:
        placed = 1
        while placed < n:
            new = order[placed : placed + rng.integers(1, widest)]
            scopes.append(rng.permutation([order[rng.integers(placed)], *new]).tolist())
            placed += len(new)
    else:
        sizes = rng.integers(2, widest + 1, n + 2)
        scopes += [rng.permutation(n)[:size].tolist() for size in sizes]
    planted = rng.integers(counts)  # keeps the model possible
    factors = []
    for scope in scopes:
        shape = counts[scope]
        table = np.exp(scale * rng.uniform(-2, 2, shape)) * (rng.random(shape) >= zeros)
        table[tuple(planted[scope])] = 1
        factors.append((scope, table))
    return network(*factors)


def random_bayesian_network(rng, n=7, most_parents=3):
    counts = rng.integers(2, 4, n).tolist()
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(f"v{v}" for v in range(n))
    for child in range(n):
        parents = rng.permutation(child)[: rng.integers(most_parents + 1)].tolist()
        model.add_edges_from((f"v{parent}", f"v{child}") for parent in parents)
        shape = [counts[parent] for parent in parents]
        table = rng.dirichlet(np.ones(counts[child]), int(np.prod(shape))).T
        names = {f"v{v}": list("abc")[: counts[v]] for v in [child, *parents]}
        evidence = [f"v{parent}" for parent in parents]
        model.add_cpds(TabularCPD(f"v{child}", counts[child], table, evidence, shape, names))
    return model


def grid(rng, side, k=2, scale=1.0):
    nodes = np.arange(side * side).reshape(side, side)
    pairs = [
        *zip(nodes[:, :-1].ravel().tolist(), nodes[:, 1:].ravel().tolist(), strict=True),
        *zip(nodes[:-1].ravel().tolist(), nodes[1:].ravel().tolist(), strict=True),
    ]
    return network(
        *(([v], np.exp(rng.normal(size=k))) for v in range(side * side)),
        *((pair, np.exp(scale * rng.normal(size=(k, k)))) for pair in pairs),
    )


class Enumeration:
    """The whole joint table of a model under evidence, as logs."""

    def __init__(self, model, evidence=(), likelihoods=()):
        self.variables, self.states = list(model), model.states
        self.logs = np.zeros([len(self.states[v]) for v in self.variables])
        for factor in [*(getattr(model, "cpds", None) or model.factors), *likelihoods]:
            self._multiply(factor.variables, factor.values)
        for variable, state in dict(evidence).items():
            self._multiply([variable], np.array([s == state for s in self.states[variable]], float))
        self.log_partition = logsumexp(self.logs)

    def _multiply(self, scope, table):
        index = np.indices(self.logs.shape, sparse=True)
        with np.errstate(divide="ignore"):
            self.logs += np.log(table)[tuple(index[self.variables.index(v)] for v in scope)]

    def joint(self, variables):
        axes = [self.variables.index(v) for v in variables]
        return np.einsum(np.exp(self.logs - self.log_partition), range(self.logs.ndim), axes)

    def probability(self, assignment):
        return self.joint(assignment)[tuple(self.states[v].index(s) for v, s in assignment.items())]


def sprinkler():
    """A Bayesian network with one loop and state names. Grass cannot be wet without a cause."""
    model = DiscreteBayesianNetwork(
        [("cloudy", "sprinkler"), ("cloudy", "rain"), ("sprinkler", "wet"), ("rain", "wet")]
    )
    for child, table in {
        "cloudy": [[0.45], [0.55]],
        "sprinkler": [[0.4, 0.9], [0.6, 0.1]],
        "rain": [[0.8, 0.3], [0.2, 0.7]],
        "wet": [[1, 0.15, 0.1, 0.01], [0, 0.85, 0.9, 0.99]],
    }.items():
        parents = list(model.predecessors(child))
        names = {variable: ["no", "yes"] for variable in [child, *parents]}
        model.add_cpds(TabularCPD(child, 2, table, parents, [2] * len(parents), names))
    return model


def causal_chain():
    """a -> b -> c, with a third state on b so that it takes no pairwise fast path."""
    model = DiscreteBayesianNetwork([("a", "b"), ("b", "c")])
    model.add_cpds(
        TabularCPD("a", 2, [[0.3], [0.7]]),
        TabularCPD("b", 3, [[0.6, 0.1], [0.3, 0.2], [0.1, 0.7]], ["a"], [2]),
        TabularCPD("c", 2, [[0.9, 0.4, 0.25], [0.1, 0.6, 0.75]], ["b"], [3]),
    )
    return model
