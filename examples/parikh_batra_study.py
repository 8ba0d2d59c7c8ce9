"""The study of Parikh and Batra on MSRC's grass, sky, tree, cow and building."""

from copy import copy
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from shared import options, print_table, save

from pgm_csa import datasets, presets

FIVE = ["grass", "sky", "tree", "cow", "building"]
MAN_MADE = ["building", "aeroplane", "car", "bicycle", "sign", "book", "chair", "road", "boat"]
TRAINING_IMAGES = 53
CHOICES = {  # the paper's final choice comes first
    "multiscale": [True, False],
    "aggregation": ["mean", "dominant"],
    "inference": ["loopy-bp", "mean-field"],
    "voting": ["strength", "confidence"],
}
ALTERNATIVES = {
    "one-vs-rest CRFs (the paper)": {},
    "one-vs-rest, per block": {"interaction": False},
    "one multiclass CRF": {"multiclass": "joint"},
    "multiclass, per block": {"multiclass": "joint", "interaction": False},
}


def mean_and_interval(values):
    """With half the width of the mean's 95% interval."""
    return pd.Series(
        {"mean": np.mean(values), "+-": stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)}
    )


def splits(images, count, **choices):
    """Pairs of (scenes, masks) to train and to test on; features are computed once."""
    scenes = presets.parikh_batra(**choices).prepare(images.images)
    for seed in range(count):
        parts = np.split(np.random.default_rng(seed).permutation(len(images)), [TRAINING_IMAGES])
        yield [([scenes[i] for i in part], [images.masks[i] for i in part]) for part in parts]


def design_choices(images, count):
    """Test error for every combination of choices on every split."""
    rows = []
    for multiscale, aggregation in product(CHOICES["multiscale"], CHOICES["aggregation"]):
        features = {"multiscale": multiscale, "aggregation": aggregation}
        runs = product(enumerate(splits(images, count, **features)), CHOICES["inference"])
        for (split, (train, test)), inference in runs:
            model = presets.parikh_batra(**features, inference=inference).fit(*train)
            for voting in CHOICES["voting"]:
                model.crf_.set_params(voting=voting)  # which takes no part in training
                error = 100 * (1 - model.score(*test))
                rows.append([split, multiscale, aggregation, inference, voting, error])
    return pd.DataFrame(rows, columns=["split", *CHOICES, "error"])


def errors_by_class_count(model, train, test):
    """Keep the strongest classifiers alone. The right answer for any other class is a reject."""
    ranked, rows = np.argsort(-model.crf_.strengths_), {}
    for count in range(2, len(ranked) + 1):
        kept, fewer = np.sort(ranked[:count]), copy(model)
        fewer.classes_, fewer.crf_ = model.classes_[kept], copy(model.crf_)
        fewer.crf_.crfs_ = [model.crf_.crfs_[index] for index in kept]
        fewer.crf_.strengths_ = model.crf_.strengths_[kept]
        seen, truth = (np.concatenate([m[m >= 0] for m in masks]) for _, masks in (train, test))
        seen, truth = (np.where(np.isin(y, fewer.classes_), y, -1) for y in (seen, truth))
        labels = zip(fewer.predict(test[0]), test[1], strict=True)
        rows[count] = {
            "CRFs": np.mean(np.concatenate([y[mask >= 0] for y, mask in labels]) != truth),
            "uniform prior": 1 - 1 / len(np.unique(seen)),
            "learned prior": np.mean(truth != stats.mode(seen).mode),
        }
    return 100 * pd.DataFrame(rows).T


def structure_stand_in(data):
    """The paper's man-made structure images are not available, so MSRC's classes are regrouped."""
    is_man_made = np.array([name in MAN_MADE for name in data.classes.values()])
    train, test = (
        (part.images, [np.where(mask >= 0, is_man_made[mask], -1) for mask in part.masks])
        for part in (data.train, data.test)
    )
    paper = {"block_size": 16, "descriptor": "gradients", "multiclass": "joint"}
    models = {
        "CRF, mean field": presets.parikh_batra(**paper, inference="mean-field"),
        "CRF, loopy BP": presets.parikh_batra(**paper),
        "per block": presets.parikh_batra(**paper, interaction=False),
    }
    return {name: 100 * (1 - model.fit(*train).score(*test)) for name, model in models.items()}


def main():
    parser = options(__doc__)
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.data is None or arguments.splits < 2:
        parser.error("this needs --data to name MSRC's folder, and at least two splits")
    data = datasets.load_msrc(arguments.data)
    images = data.all.made_up_of(label for label, name in data.classes.items() if name in FIVE)
    print(f"{len(images)} images hold only the five classes; {TRAINING_IMAGES} are for training.")

    accuracies, curves = {name: [] for name in ALTERNATIVES}, []
    for train, test in splits(images, arguments.splits):
        for name, choices in ALTERNATIVES.items():
            model = presets.parikh_batra(**choices).fit(*train)
            accuracies[name].append(100 * model.score(*test))
            if not choices:
                curves.append(errors_by_class_count(model, train, test))
    print_table("Pixel accuracy", pd.DataFrame(accuracies).apply(mean_and_interval).T)
    curve = sum(curves) / len(curves)
    print_table("Error against the number of classes", curve)

    errors, effects = design_choices(images, arguments.splits), {}
    figure, axes = plt.subplots(1, 1 + len(CHOICES), figsize=(15, 3.5), layout="constrained")
    for ax, (choice, (chosen, other)) in zip(axes, CHOICES.items(), strict=False):
        by_split = errors.pivot_table("error", "split", choice)
        summary = by_split.apply(mean_and_interval).T
        summary["mean"].plot.bar(ax=ax, yerr=summary["+-"], rot=0, ylabel="test error, %")
        effects[f"{choice}: {other}, not {chosen}"] = by_split[other] - by_split[chosen]
    print_table(
        "Added error of each other choice", pd.DataFrame(effects).apply(mean_and_interval).T
    )
    curve.plot(ax=axes[-1], marker="o", xticks=curve.index, xlabel="classes")
    save(figure, arguments.output, "parikh_batra.png")
    stand_in = {"error": structure_stand_in(data)}
    print_table("Man-made against natural: a stand-in from MSRC's classes", stand_in)


if __name__ == "__main__":
    main()
