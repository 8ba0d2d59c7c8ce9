"""Tables 3 and 4 of Batra, Sukthankar and Chen (2008): Corel and Sowerby, split 60/40."""

import pandas as pd
from shared import class_row, options, print_table, save

from pgm_csa import datasets, metrics, plots, presets

LOADERS = {"corel": datasets.load_corel, "sowerby": datasets.load_sowerby}
MODELS = {
    "node only": {"affinity": "none"},
    "agnostic": {"affinity": "class-agnostic"},
    "five segmentations": {"segmentations": 5},
    "specific": {},
}
# The paper's Table 3: pixel accuracy of the nodes alone, and with learning.
PUBLISHED = {
    "corel": {"the paper": [63.2, 82.8], "TextonBoost": [68.4, 74.6], "mCRF": [66.9, 80.0]},
    "sowerby": {"the paper": [84.6, 87.8], "TextonBoost": [85.6, 88.6], "mCRF": [82.4, 89.5]},
}


def study(name, folder, splits, output):
    table = {}
    for title, choices in MODELS.items():
        model, rows, truths, predictions = presets.batra2008(**choices), [], [], []
        images = LOADERS[name](folder).all
        scenes = dict(zip(images.names, model.prepare(images.images), strict=True))
        for seed in range(splits):
            data = LOADERS[name](folder, seed)
            model.fit([scenes[each] for each in data.train.names], data.train.masks)
            labels = model.predict([scenes[each] for each in data.test.names])
            rows.append(class_row(metrics.confusion(data.test.masks, labels), data.classes))
            truths += data.test.masks
            predictions += labels
        table[title] = pd.DataFrame(rows).mean()
        table[title]["pixels, SD of a split"] = pd.DataFrame(rows)["pixels"].std()
    print_table(f"Table 4, {name}: accuracy in percent, mean of {splits} splits", table)

    ours = {"here": [table["node only"]["pixels"], table["specific"]["pixels"]]}
    pixels = pd.DataFrame(ours | PUBLISHED[name], index=["node alone", "with learning"])
    pixels.loc["boost"] = pixels.diff().iloc[1]
    print_table(f"Table 3, {name}: pixel accuracy", pixels)
    matrix = plots.confusion_matrix(metrics.confusion(truths, predictions), data.classes)
    save(matrix.figure, output, f"confusion_{name}.png")


def main():
    parser = options(__doc__, folder="")
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("--data must name a folder that holds corel/ and sowerby/")
    for name in LOADERS:
        study(name, arguments.data / name, arguments.splits, arguments.output)


if __name__ == "__main__":
    main()
