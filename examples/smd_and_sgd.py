"""How many passes over the data SMD and SGD need to reach the same likelihood."""

import numpy as np
import pandas as pd
from shared import msrc_or_scenes, options, print_table, save

from pgm_csa import presets
from pgm_csa.crf import SGD, SMD

RATES = (0.1, 0.3, 1.0, 3.0)


def recording(optimizer_class, losses):
    """The optimiser, noting the penalised negative log-likelihood per node after each pass."""

    class Recording(optimizer_class):
        def minimize(self, problem, rng, n_jobs):
            batches = range(len(problem.shares))
            for weights in super().minimize(problem, rng, n_jobs):
                each = [problem.evaluate(weights, batch, loss=True)[0] for batch in batches]
                losses.append(problem.shares @ each / problem.mean_nodes)
                yield weights

    return Recording


def main():
    parser = options(__doc__)
    parser.add_argument("--passes", type=int, default=30)
    parser.add_argument("--meta-rate", type=float, default=SMD().meta_rate, help="SMD's")
    arguments = parser.parse_args()
    data = msrc_or_scenes(arguments.data)
    train = data.train.select(range(len(data.train))[:: max(1, len(data.train) // 50)])
    grass = next(label for label, name in data.classes.items() if name == "grass")
    masks = [np.where(mask >= 0, mask == grass, -1) for mask in train.masks]
    model = presets.parikh_batra(multiclass="joint")
    scenes = model.prepare(train.images)

    curves = {}
    for kind, settings in ((SGD, {}), (SMD, {"meta_rate": arguments.meta_rate})):
        for rate in RATES:
            losses = curves[f"{kind.__name__}, rate {rate}"] = []
            optimizer = recording(kind, losses)(
                rate, passes=arguments.passes, min_updates=0, batch_size=3, **settings
            )
            model.set_params(crf__optimizer=optimizer).fit(scenes, masks)
    curves = pd.DataFrame(curves, index=range(1, 1 + arguments.passes))

    passes = {}
    for rate in RATES:
        pair = curves.filter(like=f"rate {rate}").set_axis(["SGD", "SMD"], axis=1)
        passes[f"rate {rate}"] = (pair <= pair.min().max()).idxmax()
    title = "Passes to the lowest loss that both reach (an SMD pass costs two gradients)"
    print_table(title, passes)
    ax = curves.plot(
        style=["--"] * len(RATES) + ["-"] * len(RATES),
        color=[f"C{index}" for index in range(len(RATES))] * 2,
        logy=True,
        xlabel="passes over the data",
        ylabel="negative log-likelihood per block",
    )
    save(ax.figure, arguments.output, "smd_and_sgd.png")


if __name__ == "__main__":
    main()
