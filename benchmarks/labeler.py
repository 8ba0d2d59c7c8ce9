"""`ImageLabeler`'s methods beside a bare `felzenszwalb` call on one thread.

    python benchmarks/labeler.py methods | whole [--models default batra2008 parikh_batra]

`methods` times one call on one photo, in ms. `whole` fits on MSRC's Train and predicts its Test
(parikh_batra: one fit on 53 images). The data is in $PGM_CSA_DATA.
"""

import argparse
import resource
import time
from functools import partial

import numpy as np
from measuring import data_path, ms, show
from skimage.segmentation import felzenszwalb

from pgm_csa import ImageLabeler, datasets, presets
from pgm_csa.vision.photo import resize

MODELS = {
    "batra2008": presets.batra2008,
    "parikh_batra": presets.parikh_batra,
    "default": ImageLabeler,
}
SIZES = {"thumbnail": (48, 64), "MSRC": (213, 320), "1 MP": (866, 1300), "12 MP": (2830, 4250)}
bare = partial(felzenszwalb, scale=150, sigma=1, min_size=400)


def five_classes(data):
    return data.all.made_up_of([0, 1, 2, 3, 5]).select(range(53))


def methods(data, names):
    """The median over several photos, but for the two large sizes."""
    chosen = [image for image in data.test.images if image.shape[:2] == SIZES["MSRC"]][::25]
    photos = {
        size: [resize(image, shape) for image in chosen[: 1 if shape[0] > 500 else None]]
        for size, shape in SIZES.items()
    }

    def median(call, images):
        return float(np.median([ms(call, image) for image in images]))

    baselines = {size: median(bare, images) for size, images in photos.items()}
    calls = ["predict", "predict_proba", "region_graph", "factor_graph"]
    show("model", "photo", "felzenszwalb", *calls, "predict / felzenszwalb")
    for name in names:
        train = five_classes(data) if name == "parikh_batra" else data.train
        model = MODELS[name]().fit(train.images, train.masks)
        *others, factor_graph = (getattr(model, call) for call in calls)
        factor_graph = partial(factor_graph, label=0 if name == "parikh_batra" else None)
        for size, images in photos.items():
            times = [median(call, images) for call in (*others, factor_graph)]
            show(name, size, baselines[size], *times, times[0] / baselines[size])


def whole(data, names):
    show("model", "fit, s", "predict, s", "felzenszwalb, s", "ratio", "peak GB so far")
    for name in names:
        train, test = (
            (five_classes(data), []) if name == "parikh_batra" else (data.train, data.test.images)
        )
        model, marks = MODELS[name](), [time.perf_counter()]
        for step in (
            partial(model.fit, train.images, train.masks),
            partial(model.predict, test),
            partial(list, map(bare, train.images + test)),
        ):
            step()
            marks.append(time.perf_counter())
        fit, predict, baseline = np.diff(marks)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # on Linux
        show(name, fit, predict, baseline, (fit + predict) / baseline, peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["methods", "whole"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    part = methods if arguments.part == "methods" else whole
    part(datasets.load_msrc(data_path("msrc")), arguments.models)


if __name__ == "__main__":
    main()
