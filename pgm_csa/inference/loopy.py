"""Loopy belief propagation on any discrete model."""

from functools import partial

import numpy as np

from pgm_csa.inference.cluster_plan import ClusterPlan
from pgm_csa.inference.factors import Factors
from pgm_csa.inference.join_graph import JoinGraphSolver
from pgm_csa.inference.pairwise import loopy_bp
from pgm_csa.inference.pairwise_plan import PairwisePlan
from pgm_csa.inference.plan import Plan, Sweeps
from pgm_csa.inference.question import Question
from pgm_csa.inference.solver import Solver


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
        return plan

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
