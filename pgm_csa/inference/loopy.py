"""Loopy belief propagation on any discrete model."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from pgm_csa.inference.cluster_plan import ClusterPlan
from pgm_csa.inference.factors import Factors
from pgm_csa.inference.join_graph import JoinGraphSolver
from pgm_csa.inference.pairwise import loopy_bp
from pgm_csa.inference.pairwise_plan import PairwisePlan
from pgm_csa.inference.plan import Plan, Report, Sweeps
from pgm_csa.inference.question import Question
from pgm_csa.inference.solver import Solver

# A run is oscillating, rather than slow, if it has this residual after at least so many sweeps.
OSCILLATION, SWEEPS_TO_SETTLE = 0.01, 100


class LoopySolver(Solver):
    """See `LoopyBeliefPropagation`."""

    def __init__(self, model: Factors, sweeps: Sweeps | None = None) -> None:
        super().__init__(model)
        self.sweeps = sweeps or Sweeps()

    def plan(self, question: Question, maximise: bool = False) -> Plan:
        model, sweeps = question.model, self.sweeps
        if (
            maximise
            or sweeps.schedule
            or model.arities.max(initial=0) != 2
            or model.cardinalities.min() != model.cardinalities.max()
        ):
            return self._cluster_plan(question)
        solve = partial(
            loopy_bp, max_sweeps=sweeps.max_sweeps, tol=sweeps.tol, damping=sweeps.damping
        )
        plan = self.keep(question, "pairwise", lambda: PairwisePlan(model, solve, sweeps.tol > 0))
        if sweeps.tol == 0 or sweeps.max_sweeps < SWEEPS_TO_SETTLE:
            return plan
        return _Steadied(plan, lambda: self._cluster_plan(question))

    def exact_plan(
        self, question: Question, joint: tuple[int, ...] = (), maximised: tuple[int, ...] = ()
    ) -> ClusterPlan | None:
        if self._tree(question) is None:
            return None
        return JoinGraphSolver(self.model).exact_plan(question, joint, maximised)

    def _cluster_plan(self, question: Question) -> ClusterPlan:
        return self._tree(question) or self.keep(
            question,
            question.shape_key,
            lambda: ClusterPlan(question, question.free, self.sweeps).as_factor_graph(),
        )

    def _tree(self, question: Question) -> ClusterPlan | None:
        """If the factors' scopes can be joined into a junction tree as they are, that tree."""

        def make() -> ClusterPlan | None:
            none_late = np.zeros(len(question.free), np.uint8)
            order, work = question.graph().eliminate(none_late, without_fill=True)
            if work == np.inf:
                return None
            plan = ClusterPlan(question, question.free[order], self.sweeps).as_join_graph(0)
            return plan if plan.graph.is_tree else None

        return self.keep(question, ("tree", question.shape_key), make)


class _Steadied:
    """Hands an oscillating pairwise run to the general kernel, which averages its beliefs."""

    def __init__(self, fast: Plan, general: Callable[[], Plan]) -> None:
        self.fast, self.general = fast, general

    def marginals(self, evidence: np.ndarray) -> tuple[np.ndarray, Report]:
        beliefs, report = self.fast.marginals(evidence)
        if report.converged or report.residual < OSCILLATION:
            return beliefs, report
        if len(evidence) == 1:
            return self.general().marginals(evidence)
        rows, reports = zip(*(self.marginals(row[None]) for row in evidence), strict=True)
        return np.concatenate(rows), reduce(Report.join, reports)

    def log_partition(self, evidence: np.ndarray) -> tuple[np.ndarray, Report]:
        return self.fast.log_partition(evidence)

    def assignments(self, evidence: np.ndarray) -> tuple[np.ndarray, Report]:
        return self.general().assignments(evidence)
