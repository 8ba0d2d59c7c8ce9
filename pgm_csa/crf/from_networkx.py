"""Reads networkx graphs and their labels into arrays."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np

from pgm_csa.crf.graph import Graph

Labels = Mapping[Hashable, Any] | Sequence[Any] | np.ndarray


def edge_array(graph: nx.Graph) -> np.ndarray:
    """(m, 2) positions in the graph's own order of nodes."""
    if not isinstance(graph, nx.Graph) or graph.is_directed() or graph.is_multigraph():
        raise ValueError(f"expected a simple undirected networkx.Graph, not {type(graph).__name__}")
    if not len(graph):
        raise ValueError("the graph has no nodes")
    for node, _ in nx.selfloop_edges(graph):
        raise ValueError(f"node {node!r} has a self-loop")
    position = {node: index for index, node in enumerate(graph)}
    return np.array([(position[i], position[j]) for i, j in graph.edges], np.int64).reshape(-1, 2)


def attribute_array(kind: str, items: Iterable[tuple[Any, Any]], name: str) -> np.ndarray:
    """(items, d) from (node or edge, value) pairs, where None is a missing value."""
    rows: list[np.ndarray] = []
    for key, value in items:
        if value is None:
            raise ValueError(f'{kind} {key!r} has no "{name}"')
        rows.append(np.asarray(value, float).ravel())
        if len(rows[-1]) != len(rows[0]):
            raise ValueError(
                f'{kind} {key!r} has {len(rows[-1])} values in "{name}", others {len(rows[0])}'
            )
        if not np.isfinite(rows[-1]).all():
            raise ValueError(f'{kind} {key!r} has NaN or an infinity in "{name}"')
    return np.array(rows)


def read_graph(graph: nx.Graph, edge_width: int) -> Graph:
    """Nodes need "features". So do edges, `edge_width` of them, unless that is 0."""
    edges = edge_array(graph)
    features = attribute_array("node", graph.nodes(data="features"), "features")
    edge_features = np.ones((len(edges), 1 + edge_width))
    if edge_width and len(edges):
        items = (((i, j), value) for i, j, value in graph.edges(data="features"))
        given = attribute_array("edge", items, "features")
        if given.shape[1] != edge_width:
            raise ValueError(f"edges have {given.shape[1]} features, but need {edge_width}")
        edge_features[:, 1:] = given
    return Graph(features, edges, edge_features, edge_features[:, :0])


def count_edge_features(graphs: Sequence[nx.Graph]) -> int:
    """The length of the first edge's "features"; 0 if no edge has any."""
    values = (value for graph in graphs for *_, value in graph.edges(data="features"))
    return next((np.size(value) for value in values if value is not None), 0)


def read_labels(graph: nx.Graph, labels: Labels) -> list[Any]:
    """A label for each node in order; None where it is missing, None, NaN or -1."""
    if isinstance(labels, Mapping):
        for node in labels.keys() - set(graph):
            raise ValueError(f"there is a label for {node!r}, which is not a node of its graph")
        labels = [labels.get(node) for node in graph]
    if len(labels) != len(graph):
        raise ValueError(f"a graph of {len(graph)} nodes has {len(labels)} labels")
    return [None if label != label or label == -1 else label for label in labels]
