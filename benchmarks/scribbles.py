"""Accuracy against the share of pixels scribbled, beside scikit-image's two tools.

Every method sees one image and its strokes, and is scored on the labelled pixels not drawn on.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from measuring import data_path
from skimage import feature, future, segmentation
from sklearn.ensemble import RandomForestClassifier

from pgm_csa import ImageLabeler, datasets, presets

SHARES = (0.002, 0.01, 0.05)
BETAS = (130, 500, 2000, 8000)


def random_walker(image, strokes, beta):
    labels, seeds = np.unique(strokes, return_inverse=True)
    with warnings.catch_warnings(action="ignore"):
        found = segmentation.random_walker(image, seeds, beta, mode="bf", channel_axis=-1)
    return labels[found]


def trainable_segmentation(image, strokes):
    features = feature.multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=-1)
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return (
        future.predict_segmenter(features, future.fit_segmenter(strokes + 1, features, forest)) - 1
    )


def cases(part, count, share):
    """(image, strokes, truth where nothing is drawn), of images with two classes or more."""
    pairs = [p for p in zip(part.images, part.masks, strict=True) if len(set(p[1][p[1] >= 0])) > 1]
    for index in np.linspace(0, len(pairs) - 1, count).astype(int):
        image, mask = pairs[index]
        strokes = datasets.make_strokes(mask, share, seed=index)
        yield image, strokes, np.where(strokes < 0, mask, -1)


def accuracy(labels, truth):
    return 100 * np.mean(labels[truth >= 0] == truth[truth >= 0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20)
    arguments = parser.parse_args()
    data = datasets.load_msrc(data_path("msrc"))

    tuning = list(cases(data.validation, 12, 0.01))
    beta = max(BETAS, key=lambda b: sum(accuracy(random_walker(i, s, b), t) for i, s, t in tuning))
    print(f"random_walker's best beta on validation images: {beta}")

    table = {}
    for share in SHARES:
        rows = []
        for image, strokes, truth in cases(data.test, arguments.images, share):
            start = time.perf_counter()
            model = presets.scribbles().fit(image, strokes)
            scene = model.prepare(image)
            ready = time.perf_counter()
            labels = model.predict(scene, known=strokes)
            done = time.perf_counter()
            rows.append(
                {
                    "share drawn, %": 100
                    * np.sum(strokes >= 0)
                    / np.sum(np.maximum(strokes, truth) >= 0),
                    "presets.scribbles()": accuracy(labels, truth),
                    "ImageLabeler()": accuracy(
                        ImageLabeler().fit(image, strokes).predict(image, known=strokes), truth
                    ),
                    "random_walker": accuracy(random_walker(image, strokes, beta), truth),
                    "trainable segmentation": accuracy(
                        trainable_segmentation(image, strokes), truth
                    ),
                    "fit and prepare, ms": 1000 * (ready - start),
                    "new stroke, ms": 1000 * (done - ready),
                }
            )
        table[share] = pd.DataFrame(rows).mean()
    print(pd.DataFrame(table).to_string(float_format="%.1f"))


if __name__ == "__main__":
    main()
