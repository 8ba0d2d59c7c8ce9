"""Test accuracy of the models, and of each with parts turned off, as pixel (class average).

    python benchmarks/accuracy.py paper
    python benchmarks/accuracy.py default | dinov2 [--datasets msrc corel sowerby] [--splits 10]

The data is in $PGM_CSA_DATA. MSRC has one published split; the others are split 60/40 at random.
"""

import argparse
from copy import copy

import numpy as np
from measuring import data_path, show
from sklearn.base import clone

from pgm_csa import GraphCRF, ImageLabeler, datasets, metrics, presets
from pgm_csa.vision import NormalizedCut, Slic

PAPER_VARIANTS = {
    "the preset": {},
    "unsupervised words": {"node_model__discriminant": False},
    "posterior exp(-d)": {"node_model__temperature": 1.0},
    "no noise": {"node_model__noise": 0.0},
    "no projections": {"crf__unary__projection": None, "crf__pairwise__projection": None},
    "no averaging": {"crf__optimizer__average": False},
    "no log responses": {"features__log_responses": False},
    "no strongest filter": {"features__strongest_filter": False},
    "the paper taken literally": {"literal": True},
    "five segmentations": {"segmentations": 5},
    "SLIC regions": {"regions": Slic(40)},
    "normalised cuts": {"regions": NormalizedCut()},
}


def accuracy(model, scenes, masks):
    confusion = metrics.confusion(masks, model.predict(scenes))
    return 100 * np.array([confusion.pixel_accuracy, confusion.class_average])


def cell(scores):
    return "{:.1f} ({:.1f})".format(*scores)


def paper():
    data = datasets.load_msrc(data_path("msrc"))
    train, test = (presets.batra2008().prepare(part.images) for part in (data.train, data.test))
    for name, choices in PAPER_VARIANTS.items():
        model = presets.batra2008(**choices).fit(train, data.train.masks)
        show(name, cell(accuracy(model, test, data.test.masks)))


class KeepsExamples(GraphCRF):
    """So that other CRFs can learn from the same out-of-fold scores."""

    def fit_examples(self, examples, held_out=()):
        self.examples_ = examples
        return super().fit_examples(examples, held_out)


def with_and_without_edges(model, train, test):
    """No edges; contrast alone; contrast and class-specific affinities."""
    model = clone(model).set_params(crf=KeepsExamples(**model.crf.get_params(deep=False)))
    scenes = model.fit(*train).prepare(test[0])
    simpler = [copy(model), copy(model)]
    for each, pairwise in zip(simpler, ["none", model.crf.pairwise[0]], strict=True):
        each.crf_ = clone(model.crf_).set_params(pairwise=pairwise)
        each.crf_.fit_examples(model.crf_.examples_)
    return [accuracy(each, scenes, test[1]) for each in (*simpler, model)]


def strong(model, names, splits):
    show("data", "no CRF", "contrast alone", "with class-specific affinities")
    for name in names:
        load, path = getattr(datasets, f"load_{name}"), data_path(name)
        runs = [load(path)] if name == "msrc" else [load(path, seed) for seed in range(splits)]
        scenes = dict(zip(runs[0].all.names, runs[0].all.images, strict=True))
        if len(runs) > 1:
            scenes = dict(zip(scenes, model.prepare(list(scenes.values())), strict=True))
        scores = [
            with_and_without_edges(
                model, *(([scenes[n] for n in p.names], p.masks) for p in (run.train, run.test))
            )
            for run in runs
        ]
        show(name, *map(cell, np.mean(scores, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["paper", "default", "dinov2"])
    parser.add_argument("--datasets", nargs="+", default=["msrc", "corel", "sowerby"])
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.model == "paper":
        paper()
    else:
        model = ImageLabeler() if arguments.model == "default" else presets.dinov2()
        strong(model, arguments.datasets, arguments.splits)


if __name__ == "__main__":
    main()
