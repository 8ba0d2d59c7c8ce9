"""Model files to and from pgmpy models."""

from typing import Any

import networkx as nx
import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

from pgm_csa.bridge.graphs import States, make_factor, markov_network
from pgm_csa.bridge.reading import read_model
from pgm_csa.bridge.uai_text import (
    FilePath,
    format_model,
    open_text,
    parse_evidence,
    parse_model,
    write_text,
)
from pgm_csa.inference.factors import Factors

MAX_BIF_CHARACTERS = 2**27


def read_uai(path: FilePath) -> DiscreteMarkovNetwork | DiscreteBayesianNetwork:
    """Read a MARKOV or BAYES file, gzipped if its name ends in .gz.

    Variables are var_0, var_1, ... in file order, with states 0, 1, ... Factors keep their order.
    A variable in no factor of a MARKOV file gets a factor of ones, since pgmpy needs one.
    """
    kind, model = parse_model(path)
    cardinalities = model.cardinalities.tolist()
    variables = [f"var_{number}" for number in range(len(cardinalities))]
    forms = {count: States.of(range(count)) for count in set(cardinalities)}
    scopes, starts = model.scopes.tolist(), model.scope_starts.tolist()
    table_starts = model.table_starts.tolist()
    factors = []
    for index in range(len(model)):
        scope = scopes[starts[index] : starts[index + 1]]
        table = model.tables[table_starts[index] : table_starts[index + 1]]
        table = table.reshape([cardinalities[v] for v in scope])
        if kind == "BAYES" and scope:  # the child comes last in the file, and first in pgmpy
            scope, table = scope[-1:] + scope[:-1], np.moveaxis(table, -1, 0).copy()
        names, states = [variables[v] for v in scope], [forms[count] for count in table.shape]
        factors.append(
            make_factor(names, states, table, TabularCPD if kind == "BAYES" else DiscreteFactor)
        )
    if kind == "BAYES":
        return _bayesian_network(path, variables, factors)
    for unused in np.setdiff1d(np.arange(len(variables)), model.scopes).tolist():
        count = cardinalities[unused]
        factors.append(make_factor([variables[unused]], [forms[count]], np.ones(count)))
    return markov_network(variables, factors)


def read_uai_evidence(path: FilePath) -> dict[str, int]:
    """Read an evidence file as {"var_3": 1, ...}, for a model from `read_uai`."""
    return {f"var_{variable}": state for variable, state in parse_evidence(path).items()}


def write_uai(model: Any, path: FilePath) -> None:
    """Write a Bayesian network as BAYES and any other discrete model as MARKOV; gzip a .gz name.

    Variables are numbered in the order of the model's nodes. Their names are not stored.
    """
    names, factors = read_model(model)
    kind = "BAYES" if factors.directed else "MARKOV"
    if factors.directed:
        order = [names.number(cpd.variable) for cpd in model.cpds]
        factors = Factors.from_tables(
            factors.cardinalities,
            np.concatenate([np.roll(factors.scope(index), -1) for index in order]),
            factors.arities[order],
            [np.moveaxis(factors.table(index), 0, -1) for index in order],
        )
    write_text(path, format_model(kind, factors))


def read_bif(path: FilePath) -> DiscreteBayesianNetwork:
    from pgmpy.readwrite import BIFReader  # slow to import

    with open_text(path) as file:
        text = file.read(MAX_BIF_CHARACTERS)
        if file.read(1):
            raise ValueError(f"the file is past the limit of {MAX_BIF_CHARACTERS:,} characters")
        # The reader takes a block to end at a brace with a line break straight after it.
        text = "".join(line.rstrip() + "\n" for line in text.splitlines())
        try:
            return BIFReader(string=text).get_model()
        except Exception as error:  # it has no error of its own for a malformed file
            raise ValueError(f"not a valid BIF file ({type(error).__name__}: {error})") from None


def _bayesian_network(
    path: FilePath, variables: list[str], cpds: list[TabularCPD]
) -> DiscreteBayesianNetwork:
    if sorted(name for cpd in cpds for name in cpd.variables[:1] or [""]) != sorted(variables):
        raise ValueError(f"{path}: in a BAYES file, each variable must end exactly one scope")
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(variables)
    for cpd in cpds:
        cpd.variable, cpd.variable_card = cpd.variables[0], len(cpd.values)
    # The network's own methods search the graph for each edge and the list for each CPD.
    edges = ((parent, cpd.variable) for cpd in cpds for parent in cpd.variables[1:])
    nx.DiGraph.add_edges_from(network, edges, weight=None)
    if not nx.is_directed_acyclic_graph(network):
        raise ValueError(f"{path}: the parents in this BAYES file form a cycle")
    network.cpds = cpds
    return network
