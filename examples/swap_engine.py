"""Swap one class name in a pgmpy script, and compare answers and times."""

import time

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from pgm_csa import JoinGraphPropagation, LoopyBeliefPropagation

SIDE = 9
STATES = ["dry", "flooded"]


def valley():
    """A grid of fields. Each is likelier to flood when those to its north and west have."""
    model = DiscreteBayesianNetwork()
    for row, column in np.ndindex(SIDE, SIDE):
        field = f"field_{row}_{column}"
        upstream = [
            f"field_{r}_{c}" for r, c in [(row - 1, column), (row, column - 1)] if r >= 0 <= c
        ]
        risk = np.array([0.05, 0.5, 0.5, 0.8][: 2 ** len(upstream)])
        model.add_node(field)
        model.add_edges_from((parent, field) for parent in upstream)
        names = dict.fromkeys([field, *upstream], STATES)
        model.add_cpds(TabularCPD(field, 2, [1 - risk, risk], upstream, [2] * len(upstream), names))
    return model


def flood_risks(engine_class, model, evidence):
    """An ordinary pgmpy script. Only `engine_class` changes."""
    engine = engine_class(model)
    fields = [field for field in model if field not in evidence]
    return np.array([engine.query([field], evidence).values[1] for field in fields])


def main():
    model = valley()
    evidence = {f"field_{SIDE - 1}_{SIDE - 1}": "flooded", "field_2_5": "dry"}
    exact = None
    for engine_class in VariableElimination, JoinGraphPropagation, LoopyBeliefPropagation:
        start = time.perf_counter()
        risks = flood_risks(engine_class, model, evidence)
        elapsed = 1000 * (time.perf_counter() - start)
        exact = risks if exact is None else exact
        print(f"{engine_class.__name__:23}{elapsed:8.1f} ms, off by {abs(risks - exact).max():.0e}")

    engine = JoinGraphPropagation(model)
    flooded = list(engine.map_query(evidence=evidence).values()).count("flooded")
    print(f"The likeliest explanation floods {flooded} more fields (exact: {engine.exact}).")
    print(f"The evidence has probability {np.exp(engine.log_partition(evidence)):.4f}.")


if __name__ == "__main__":
    main()
