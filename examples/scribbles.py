"""Label images from strokes alone, then correct the result with further strokes."""

import time

import numpy as np
from shared import gallery, msrc_or_scenes, options, save

from pgm_csa import datasets, metrics, presets


def main():
    parser = options(__doc__)
    parser.add_argument("--share", type=float, default=0.01, help="of the pixels, to draw on")
    arguments = parser.parse_args()
    data = msrc_or_scenes(arguments.data)
    some = data.test.select(range(len(data.test))[:: len(data.test) // 6][:6])

    rows = {"strokes": [], "labels": [], "more strokes": [], "relabelled": []}
    for image, truth in zip(some.images, some.masks, strict=True):
        strokes = datasets.make_strokes(truth, arguments.share)
        model = presets.scribbles().fit(image, strokes)
        scene = model.prepare(image)  # keeps the regions and features between strokes
        labels = model.predict(scene, known=strokes)

        corrections = datasets.make_strokes(np.where(labels != truth, truth, -1), 0.05)
        more = np.maximum(strokes, corrections)
        start = time.perf_counter()
        relabelled = model.predict(scene, known=more)
        print(f"New strokes answered in {1000 * (time.perf_counter() - start):.1f} ms")
        for row, maps in zip(rows.values(), [strokes, labels, more, relabelled], strict=True):
            row.append(maps)

    for name in ("labels", "relabelled"):
        print(f"{name}: {metrics.confusion(some.masks, rows[name]).pixel_accuracy:.1%} of pixels")
    save(gallery(some.images, rows, data.classes), arguments.output, "scribbles.png")


if __name__ == "__main__":
    main()
