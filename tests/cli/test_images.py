"""`train`, `predict` and `evaluate`."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from saved_forms import COLORS, NAMES, SCENES, quick_model, save_images, save_masks

import pgm_csa
from pgm_csa import load, metrics, presets
from pgm_csa.cli import main, train

TEST = SCENES.test
AWKWARD_NAMES = ["=1+1", "$x^{", "é, ü", *NAMES[3:]]
PROGRAM = [sys.executable, "-m", "pgm_csa.cli"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(pgm_csa.__file__).parents[1])}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    save_images(folder / "train", SCENES.train.images)
    masks = save_masks(folder / "train masks", SCENES.train.masks, "colour")
    save_images(folder / "test", TEST.images)
    save_masks(folder / "test masks", TEST.masks, "colour")
    lines = [f"{r} {g} {b}\t{name}" for (r, g, b), name in zip(COLORS, AWKWARD_NAMES, strict=True)]
    (folder / "legend.txt").write_text("\n".join(lines), "utf-8")
    model = quick_model().fit(SCENES.train.images, masks, AWKWARD_NAMES)
    model.save(folder / "model.npz")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))
    monkeypatch.setattr(presets, "parikh_batra", quick_model)  # a quick stand-in for any preset


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_train_with_the_default_model_then_predict(capsys):
    assert main(["train", "train", "train masks", "-o", "new", "--classes", "legend.txt"]) == 0
    printed = capsys.readouterr()
    assert "8 images with colour masks" in printed.out
    assert "70,210,154" in next(line for line in printed.out.splitlines() if "é, ü" in line)
    assert printed.err == ""  # no progress bars in a pipe
    assert main(["predict", "new", "test", "-o", "out"]) == 0
    written = [np.asarray(Image.open(f"out/scene {number}.png")) for number in range(3)]
    assert np.array_equal(written, COLORS[load("new").predict(TEST.images)])
    assert np.mean((written == COLORS[TEST.masks]).all(axis=3)) > 0.7


def test_the_seed_decides_the_file_and_the_jobs_do_not():
    def trained(*options):
        main(["train", "train", "train masks", "-o", "m", "--preset", "parikh_batra", *options])
        return Path("m").read_bytes()

    assert trained("-j1") == trained("-j2", "--cache", "cache") != trained("--seed", "1")
    assert any(Path("cache").rglob("output.pkl"))


def test_every_preset_on_offer_exists():
    assert all(hasattr(presets, name) for name in train.PRESETS[1:])


@pytest.mark.parametrize(("form", "mode"), [("gaps", "L"), ("palette", "P"), ("16-bit", "I;16")])
def test_labels_are_written_as_the_training_masks_were(form, mode):
    save_masks(Path("masks"), SCENES.train.masks, form)
    main(["train", "train", "masks", "-o", "m", "--preset", "parikh_batra"])
    main(["predict", "m", "test/scene 1.png", "-o", "out"])
    with Image.open("out/scene 1.png") as written, Image.open("masks/scene 1_mask.png") as mask:
        assert written.mode == mask.mode == mode
        assert np.array_equal(written, load("m").predict(TEST.images[1]))
        assert (written.getpalette() or [])[:24] == (mask.getpalette() or [])[:24]


def test_overlays_probabilities_and_subfolders():
    save_images(Path("test/déjà vu"), TEST.images[1:2], "cmyk")
    for _ in range(2):  # its own files are replaced
        assert main(["predict", "model.npz", "test", "-o", "out", "--overlays", "--prob"]) == 0
    assert Image.open("out/déjà vu/scene 0_overlay.jpg").size == (64, 48)
    expected = load("model.npz").predict_proba(TEST.images[1])
    assert np.allclose(np.load("out/déjà vu/scene 0_probabilities.npy"), expected)


def test_evaluate_agrees_with_the_library(capsys):
    command = ["evaluate", "model.npz", "test", "test masks"]
    assert main([*command, "--json", "--csv", "scores.csv", "--plot", "plot.png"]) == 0
    scores = json.loads(capsys.readouterr().out)
    expected = metrics.confusion(TEST.masks, load("model.npz").predict(TEST.images))
    for name in ("pixel_accuracy", "class_average", "mean_iou"):
        assert scores[name] == getattr(expected, name)
    names = [AWKWARD_NAMES[label] for label in expected.labels]
    assert [each["name"] for each in scores["classes"]] == names
    rows = csv.DictReader(Path("scores.csv").read_text("utf-8-sig").splitlines())
    assert [row["name"] for row in rows] == ["'=1+1", *names[1:]]
    assert Image.open("plot.png").width > 500
    main(command)
    assert f"{expected.mean_iou:.2%}" in capsys.readouterr().out.splitlines()[-1]


def test_an_unreadable_image_is_reported_and_the_rest_are_done(capsys):
    Path("test/scene 1.png").write_bytes(Path("test/scene 1.png").read_bytes()[:500])
    assert main(["predict", "model.npz", "test", "-o", "out"]) == 4
    assert sorted(path.name for path in Path("out").iterdir()) == ["scene 0.png", "scene 2.png"]
    assert "scene 1.png" in capsys.readouterr().err
    assert main(["evaluate", "model.npz", "test", "test masks", "--json"]) == 4
    assert json.loads(capsys.readouterr().out)["skipped"] == [str(Path("test/scene 1.png"))]
    assert main(["predict", "model.npz", "test/scene 1.png", "-o", "out"]) == 1
    assert main(["train", "test", "test masks", "-o", "m"]) == 1
    assert "scene 1.png" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict|model.npz|test|-o|test", "overwrite"),
        ("predict|model.npz|test|-o|link|--overwrite", "overwrite"),
        ("predict|model.npz|test/scene 0.png|-o|test|--overwrite", "overwrite the input"),
        ("predict|model.npz|test|-o|train", "did not write it"),
        ("predict|model.npz|test|train|-o|out", "one stem"),
        ("predict|model.npz|test|-o|legend.txt", "not a folder"),
        ("predict|legend.txt|test|-o|out", "not a pgm-csa model"),
        ("predict|test|model.npz|-o|out", "test"),
        ("predict|model.npz|tset|-o|out", "no file or folder tset"),
        ("train|train|train masks|-o|train/scene 0.png", "overwrite the input"),
        ("train|train|train masks|-o|legend.txt|--classes|legend.txt", "overwrite the input"),
        ("train|train|train masks|-o|nowhere/model.npz", "folder that exists"),
        ("train|train|test masks|-o|m", "scene 3.png has no mask"),
        ("train|train|train|-o|m", "has no mask"),
        ("train|train masks|train|-o|m", "has no mask"),
        ("train|train|train masks|-o|m|--classes|model.npz", "model.npz"),
        ("evaluate|model.npz|test|test masks|--csv|model.npz", "overwrite the input"),
        ("evaluate|model.npz|test|test masks|--plot|test masks/scene 0_mask.png", "overwrite"),
        ("evaluate|model.npz|test|test masks|--plot|plot.doc", "must end in"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(command, message, capsys):
    Path("link").symlink_to("test")
    before = files()
    assert main(command.split("|")) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("pgm-csa: error: ") and message in line
    assert files() == before


def test_one_class_is_refused(capsys):
    save_masks(Path("masks"), [np.where(mask > 3, 100, 255) for mask in SCENES.train.masks])
    assert main(["train", "train", "masks", "-o", "m"]) == 1
    assert "--ignore none" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--jobs=0", "--seed=-1", "--preset=best"])
def test_a_wrong_command_line_exits_with_2(option):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "train", "train masks", "-o", "m", option])


@pytest.mark.parametrize("command", ["train", "predict", "evaluate"])
def test_help_has_examples_and_imports_no_library(command):
    program = [sys.executable, "-X", "importtime", *PROGRAM[1:], command, "--help"]
    done = subprocess.run(program, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert f"\n  pgm-csa {command} " in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_whole_files_and_no_traceback():
    save_images(Path("many"), TEST.images * 200)
    with subprocess.Popen(
        [*PROGRAM, "predict", "model.npz", "many", "-o", "out"],
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while process.poll() is None and not Path("out/scene 1.png").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGINT)
    assert {np.asarray(Image.open(path)).shape for path in Path("out").iterdir()} == {(48, 64, 3)}
