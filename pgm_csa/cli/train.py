"""Learn from a folder of images and a folder of their masks."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pgm_csa.cli import common

if TYPE_CHECKING:
    from pgm_csa.datasets import LabelledFiles

PRESETS = ["default", "batra2008", "parikh_batra", "dinov2"]
EXAMPLES = """\
examples:
  pgm-csa train photos masks -o model.npz
  pgm-csa train photos masks -o model.npz --classes labels.txt --ignore 0
  pgm-csa train photos masks -o model.npz --preset dinov2"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def seed(text: str) -> int:
        if not 0 <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"must be from 0 to {2**32 - 1}")
        return int(text)

    parser.epilog = EXAMPLES
    parser.add_argument("images", type=Path, help="a folder of images, subfolders included")
    parser.add_argument(
        "masks", type=Path, help="a folder of masks named as the images, or with _mask and the like"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the model file to write"
    )
    parser.add_argument(
        "--preset",
        choices=PRESETS,
        default="default",
        help="the two papers' models, or dinov2, which is the most accurate but needs PyTorch",
    )
    parser.add_argument("--classes", type=Path, metavar="FILE", help="a class list or a legend")
    parser.add_argument(
        "--ignore",
        action="append",
        metavar="VALUE",
        help="a number, a colour (red,green,blue) or a class's name that means unlabelled; may be "
        "repeated. So does 255, unless the masks are binary or you pass 'none'",
    )
    parser.add_argument(
        "--cache", type=Path, metavar="FOLDER", help="keep regions and features for the next run"
    )
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")
    common.add_jobs(parser)


def run(arguments: argparse.Namespace) -> None:
    common.check_exist(arguments.images, arguments.masks, arguments.classes)
    common.check_output_file(arguments.output)

    from pgm_csa import ImageLabeler, presets
    from pgm_csa.datasets.folders import find_images, load_folders

    inputs = [*find_images(arguments.images), *find_images(arguments.masks), arguments.classes]
    common.check_inputs_survive([arguments.output], inputs)
    data = load_folders(
        arguments.images, arguments.masks, arguments.classes, arguments.ignore, arguments.jobs
    )
    _print_classes(data)
    if sum(label >= 0 for label in data.pixels) < 2:
        raise ValueError(
            "the masks hold fewer than two classes, so there is nothing to tell apart; "
            "--ignore none makes every value a class"
        )
    make = ImageLabeler if arguments.preset == "default" else getattr(presets, arguments.preset)
    model = make(n_jobs=arguments.jobs, random_state=arguments.seed, memory=arguments.cache)
    model.fit(data.images, data.masks).save(arguments.output)
    print(f"Saved {arguments.output}")


def _print_classes(data: LabelledFiles) -> None:
    form, total = data.form, sum(data.pixels.values())
    kind = {"color": "colour"}.get(form.kind, form.kind)
    print(f"{common.counted(len(data), 'image')} with {kind} masks:")
    rows = [["in masks", "class", "pixels"]]
    for label, pixels in sorted(data.pixels.items(), key=lambda item: item[0] < 0):
        if label < 0:
            values, name = " ".join(map(form.describe, form.unlabelled[:4])), "(unlabelled)"
            values += " ..." * (len(form.unlabelled) > 4)
        else:
            values = form.describe(form.codes[label] if form.kind == "color" else label)
            name = form.names.get(label, "")
        rows.append([values, name, f"{pixels / total:.2%}"])
    common.print_table(rows, text_columns=2)
    sys.stdout.flush()  # to be read while the model learns
