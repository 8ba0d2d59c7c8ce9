"""Improve a coarse model's probabilities, first with no masks and then with some to learn from."""

from shared import class_row, gallery, msrc_or_scenes, options, print_table, save

from pgm_csa import metrics, presets
from pgm_csa.vision import Blocks


def main():
    arguments = options(__doc__).parse_args()
    data = msrc_or_scenes(arguments.data)
    # In place of a network with a stride of 16: logistic regression on blocks.
    coarse = presets.batra2008("none", regions=Blocks(16)).fit(data.train.images, data.train.masks)
    held_out, test = (
        [each[8::16, 8::16] for each in coarse.predict_proba(part.images)]
        for part in (data.validation, data.test)
    )

    refiner = presets.refiner()
    rows = {"truth": data.test.masks, "coarse": coarse.predict(data.test.images)}
    rows["unfitted"] = refiner.predict(data.test.images, probabilities=test)
    refiner.fit(data.validation.images, data.validation.masks, probabilities=held_out)
    rows["fitted"] = refiner.predict(data.test.images, probabilities=test)

    table = {
        name: class_row(metrics.confusion(data.test.masks, rows[name]), data.classes)
        for name in ("coarse", "unfitted", "fitted")
    }
    print_table("Test accuracy in percent", table)
    save(gallery(data.test.images, rows, data.classes), arguments.output, "refine.png")


if __name__ == "__main__":
    main()
