"""Turn an image into a pgmpy factor graph, and condition it on what a user knows."""

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor
from shared import msrc_or_scenes, options, print_table

from pgm_csa import LoopyBeliefPropagation, presets


def main():
    data = msrc_or_scenes(options(__doc__).parse_args().data)
    model = presets.batra2008().fit(data.train.images, data.train.masks, data.classes)
    regions = model.region_graph(data.test.images[0])
    graph = model.factor_graph(regions)
    states = model.class_names_

    # The largest region, and its least certain neighbour.
    known = max(regions, key=lambda region: regions.nodes[region]["size"])
    asked = min(regions[known], key=lambda region: regions.nodes[region]["marginals"].max())
    likeliest, runner_up = np.argsort(-regions.nodes[known]["marginals"])[:2]
    known, asked = f"r{known}", f"r{asked}"

    engine = LoopyBeliefPropagation(graph)
    beliefs = {"nothing": engine.query([asked]).values}
    for state in (states[likeliest], states[runner_up]):
        beliefs[f"{known} = {state}"] = engine.query([asked], evidence={known: state}).values

    # Knowledge can also be a factor of one's own.
    same = DiscreteFactor(
        [known, asked],
        [len(states)] * 2,
        np.eye(len(states)),
        state_names={known: states, asked: states},
    )
    graph.add_factors(same)
    graph.add_edges_from([(known, same), (asked, same)])
    beliefs[f"{known} = {asked}"] = LoopyBeliefPropagation(graph).query([asked]).values

    columns = {name: dict(zip(states, 100 * p, strict=True)) for name, p in beliefs.items()}
    print_table(f"Belief in percent about {asked}, given...", columns)


if __name__ == "__main__":
    main()
