"""Hands a model of unary and pairwise factors to a solver on pairwise arrays."""

from collections.abc import Callable, Iterator

import numpy as np

from pgm_csa._lbp_log import is_forest
from pgm_csa.inference.beliefs import Beliefs
from pgm_csa.inference.cluster_plan import polish
from pgm_csa.inference.factors import Factors
from pgm_csa.inference.pairwise_model import PairwiseModel
from pgm_csa.inference.plan import Report
from pgm_csa.inference.question import states_left


class PairwisePlan:
    """`solve(unary, edges, pairwise, clamp=)` is exact on forests, or else never."""

    def __init__(
        self, model: Factors, solve: Callable[..., Beliefs], exact_on_forests: bool
    ) -> None:
        self.model, self.solve = model, solve
        n, k = len(model.cardinalities), int(model.cardinalities.max())
        self.real_states = np.arange(k) < model.cardinalities[:, None]
        unary = np.where(self.real_states, 0, -np.inf)
        nodes, tables = _log_tables(model, 1, k)
        np.add.at(unary.ravel(), (nodes * k + np.arange(k)).ravel(), tables.ravel())
        self.arrays = merge_parallel_edges(PairwiseModel(unary, *_log_tables(model, 2, k)))
        self.log_constant = np.log(model.tables[model.table_starts[:-1][model.arities == 0]]).sum()
        edges = self.arrays.edges
        self.exact = exact_on_forests and len(edges) < n and is_forest(edges, n)
        self.detects_conflicts = exact_on_forests

    def marginals(self, evidence: np.ndarray) -> tuple[np.ndarray, Report]:
        values, report = np.zeros((len(evidence), self.model.state_starts[-1])), Report()
        for row, beliefs, latest in self._runs(evidence):
            values[row], report = beliefs.nodes[self.real_states], report.join(latest)
        return values, report

    def log_partition(self, evidence: np.ndarray) -> tuple[np.ndarray, Report]:
        values, report = np.full(len(evidence), np.nan), Report()
        for row, beliefs, latest in self._runs(evidence):
            values[row], report = beliefs.log_partition + self.log_constant, report.join(latest)
        return values, report

    def assignments(self, evidence: np.ndarray) -> tuple[np.ndarray, Report]:
        states, report = np.full(evidence.shape, -1), Report(exact=False)
        for row, beliefs, latest in self._runs(evidence):
            states[row], report = beliefs.nodes.argmax(axis=1), report.join(latest)
            polish(self.model, evidence[row], states[row])
        return states, report

    def _runs(self, evidence: np.ndarray) -> Iterator[tuple[int, Beliefs, Report]]:
        """Solve each row that is not plainly impossible."""
        for row, clamp in enumerate(evidence):
            if not self.detects_conflicts and states_left(self.model, clamp) is None:
                continue
            try:
                beliefs = self.solve(*self.arrays, clamp=clamp if clamp.max() >= 0 else None)
            except ValueError:  # the arrays are well formed, so nothing is possible
                continue
            yield (
                row,
                beliefs,
                Report(self.exact, beliefs.converged, beliefs.residual, beliefs.sweeps),
            )


def _log_tables(model: Factors, arity: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The scopes (m, arity) and log-tables (m, k, ...) of one arity, padded with hard zeros."""
    factors = (model.arities == arity).nonzero()[0]
    scopes = model.scopes[model.scope_starts[factors, None] + np.arange(arity)]
    shape = (len(factors),) + (k,) * arity
    if not factors.size or model.cardinalities.min() < k:
        tables = np.zeros(shape)
        for padded, table in zip(tables, map(model.table, factors), strict=True):
            padded[tuple(map(slice, table.shape))] = table
    elif factors[-1] - factors[0] < len(factors):  # side by side, as a rule: no copy
        tables = model.tables[model.table_starts[factors[0]] : model.table_starts[factors[-1] + 1]]
    else:
        tables = model.tables[(model.arities == arity).repeat(model.sizes)]
    with np.errstate(divide="ignore"):
        return scopes.astype(np.int64), np.log(tables).reshape(shape)


def merge_parallel_edges(model: PairwiseModel) -> PairwiseModel:
    """Sum the log-tables of edges that join the same two nodes, in either direction."""
    unary, edges, tables = model
    keys = np.minimum(*edges.T) * len(unary) + np.maximum(*edges.T)
    if np.diff(np.sort(keys)).all():
        return model
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    flipped = edges[:, 0] != edges[firsts[places], 0]
    merged = np.zeros_like(tables[firsts])
    np.add.at(merged, places, np.where(flipped[:, None, None], tables.swapaxes(1, 2), tables))
    return PairwiseModel(unary, edges[firsts], merged)
