"""Train and score the default model or, with --dinov2, the one on deep features."""

from shared import class_row, gallery, msrc_or_scenes, options, print_table, save

from pgm_csa import ImageLabeler, metrics, presets


def main():
    parser = options(__doc__)
    parser.add_argument("--dinov2", action="store_true", help='needs pip install ".[deep]"')
    arguments = parser.parse_args()
    data = msrc_or_scenes(arguments.data)
    name, model = ("dinov2", presets.dinov2()) if arguments.dinov2 else ("default", ImageLabeler())

    model.fit(data.train.images, data.train.masks, data.classes)
    labels = model.predict(data.test.images)

    confusion = metrics.confusion(data.test.masks, labels)
    print_table("Test accuracy in percent", {name: class_row(confusion, data.classes)})
    rows = {"truth": data.test.masks, name: labels}
    save(gallery(data.test.images, rows, data.classes), arguments.output, f"{name}.png")


if __name__ == "__main__":
    main()
