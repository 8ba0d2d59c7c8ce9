"""Files that earlier releases saved; `make_saved_models.py` makes a release's."""

from pathlib import Path

import numpy as np
import pytest

from pgm_csa import load

EXPECTED = sorted(Path(__file__).parent.glob("saved/*/*.expected.npz"))


def test_there_are_files_to_open():
    assert {path.name.split(".")[0] for path in EXPECTED} >= {
        "default",
        "batra2008",
        "parikh_batra",
        "refiner",
    }


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_predicts_as_when_it_was_saved(path):
    model, expected = load(path.with_name(path.name.replace(".expected", ""))), np.load(path)
    scene = model.prepare(expected["image"], expected.get("probabilities"))
    # Another machine rounds otherwise, which can move a boundary by a pixel.
    assert np.mean(model.predict(scene) == expected["labels"]) > 0.99
    assert np.abs(model.predict_proba(scene) - expected["marginals"]).sum(axis=2).mean() < 0.02
    assert np.array_equal(model.mask_form_.picture(expected["labels"]), expected["picture"])
    assert list(map(model.mask_form_.name, model.classes_.tolist())) == expected["names"].tolist()
