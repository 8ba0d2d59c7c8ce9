"""What the examples share: their options, their data, and a table and a picture of results."""

import argparse
import os
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.patches import Patch

from pgm_csa import datasets, plots
from pgm_csa.vision.painting import label_color


def options(description, folder="msrc"):
    """A parser with --data and --output."""
    root = os.environ.get("PGM_CSA_DATA")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(root, folder) if root else None,
        help=f"the data's folder (default: $PGM_CSA_DATA/{folder})",
    )
    parser.add_argument(
        "--output", type=Path, default=Path("output"), help="where pictures go (default: output)"
    )
    return parser


def msrc_or_scenes(folder):
    if folder is None:
        print("No --data was given and PGM_CSA_DATA is not set, so this runs on generated scenes.")
        return datasets.make_scenes()
    try:
        return datasets.load_msrc(folder)
    except ValueError as error:
        raise SystemExit(error) from error


def class_row(confusion, classes):
    """Accuracy in percent: of each class, their average, and over all pixels."""
    by_label = pd.Series(confusion.class_accuracies, confusion.labels)
    row = {name: by_label.get(label, float("nan")) for label, name in classes.items()}
    row |= {"class average": confusion.class_average, "pixels": confusion.pixel_accuracy}
    return 100 * pd.Series(row)


def print_table(title, columns):
    print(f"\n{title}\n{pd.DataFrame(columns).to_string(float_format='%.1f', na_rep='-')}")


def gallery(images, rows, classes, count=6):
    """Evenly spaced images, above each of `rows`: {title: a label map for every image}."""
    chosen = range(0, len(images), max(1, len(images) // count))[:count]
    figure, axes = plt.subplots(
        1 + len(rows),
        len(chosen),
        figsize=(2 * len(chosen) + 1.5, 1.5 * (1 + len(rows))),
        squeeze=False,
        layout="constrained",
    )
    shown = set()
    for column, index in zip(axes.T, chosen, strict=True):
        column[0].imshow(images[index])
        column[0].set_axis_off()
        for ax, maps in zip(column[1:], rows.values(), strict=True):
            plots.overlay(images[index], maps[index], ax=ax, legend=False)
            shown.update(maps[index].ravel().tolist())
    for ax, title in zip(axes[:, 0], ["image", *rows], strict=True):
        ax.text(-0.04, 0.5, title, rotation=90, ha="right", va="center", transform=ax.transAxes)
    patches = [
        Patch(color=[value / 255 for value in label_color(label)], label=classes[label])
        for label in sorted(shown - {-1})
    ]
    figure.legend(handles=patches, loc="outside right center", frameon=False)
    return figure


def save(figure, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, bbox_inches="tight")
    plt.close(figure)
    print(f"Saved {folder / name}")
