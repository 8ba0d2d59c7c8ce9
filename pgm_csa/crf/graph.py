"""The arrays that a CRF reads: a graph with features, and a labelled one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Jitter = Callable[[np.random.Generator], np.ndarray]


class Graph(NamedTuple):
    """n nodes and m undirected edges."""

    features: np.ndarray  # (n, d)
    edges: np.ndarray  # (m, 2)
    edge_features: np.ndarray  # (m, f), the same from either end
    edge_offsets: np.ndarray  # (m, g), which change sign when an edge is reversed


class Example(NamedTuple):
    """A graph to learn from."""

    graph: Graph
    counts: np.ndarray  # (n, k): how much of each class a node holds; all 0 if unlabelled
    group: int  # examples of one group, such as one image's, are held out together
    jitter: Jitter | None = None  # draws a noisy copy of the node features


def majority_labels(counts: np.ndarray) -> np.ndarray:
    """(n,): each node's commonest class, -1 if it is unlabelled."""
    return np.where(counts.any(axis=1), counts.argmax(axis=1), -1)


def disjoint_union(examples: Sequence[Example]) -> Example:
    """Several examples as one, so that a batch costs one call to each kernel."""
    if len(examples) == 1:
        return examples[0]
    graphs = [example.graph for example in examples]
    starts = np.cumsum([0] + [len(graph.features) for graph in graphs[:-1]])
    shifted = [g._replace(edges=g.edges + start) for g, start in zip(graphs, starts, strict=True)]
    graph = Graph(*map(np.concatenate, zip(*shifted, strict=True)))
    jitters = [example.jitter for example in examples if example.jitter]

    def jitter(rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([draw(rng) for draw in jitters])

    counts = np.concatenate([example.counts for example in examples])
    return Example(graph, counts, examples[0].group, jitter if jitters else None)
