import unicodedata

import numpy as np
import pytest

from pgm_csa import datasets
from pgm_csa.datasets.folders import pair_files
from pgm_csa.datasets.msrc import COLORS


@pytest.fixture
def pairs(tmp_path):
    def make_and_pair(*names, images="i", masks="m"):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        found = pair_files(tmp_path / images, tmp_path / masks).items()
        return [tuple(path.relative_to(tmp_path).as_posix() for path in pair) for pair in found]

    return make_and_pair


@pytest.mark.parametrize(
    "pair",
    [
        *(("i/a.jpg", f"m/a{suffix}.png") for suffix in ["", "_mask", "_GT", "_L", "-Label"]),
        ("i/IMG 01.JPG", "m/img 01_MASK.PNG"),
        ("i/v1.2.jpeg", "m/v1.2.png"),
        ("i/a.jpg", "m/a.jpg.png"),
        ("i/café.tif", unicodedata.normalize("NFD", "m/CAFÉ_mask.png")),
        ("i/day/a.jpg", "m/a.png"),
        ("i/a.jpg", "m/deep/er/a_gt.png"),
        ("i/a_L.jpg", "m/a_L.png"),
        ("i/a_L.jpg", "m/a_L_L.png"),
    ],
)
def test_a_mask_is_found_by_its_stem(pair, pairs):
    strays = ["i/Thumbs.db", "i/._a.jpg", "i/a.json", "m/.DS_Store", "i/__MACOSX/z.jpg", "m/z.png"]
    assert pairs(*pair, *strays, "i/.ipynb_checkpoints/a.jpg") == [pair]


def test_subfolders_tell_equal_stems_apart(pairs):
    expected = [("i/x/1.jpg", "m/x/1_mask.png"), ("i/y/1.jpg", "m/Y/1.png")]
    assert pairs(*expected[0], *expected[1]) == expected


@pytest.mark.parametrize(
    ("pair", "images", "masks"),
    [
        (("d/a.png", "d/a_mask.png"), "d", "d"),
        (("d/a.png", "d/masks/a.png"), "d", "d/masks"),
        (("d/photos/a.png", "d/a.png"), "d/photos", "d"),
        (("a.png", "b.png"), "a.png", "b.png"),
    ],
)
def test_folders_may_hold_each_other(pair, images, masks, pairs):
    assert pairs(*pair, images=images, masks=masks) == [pair]


def test_a_link_back_up_is_not_followed(pairs, tmp_path):
    (tmp_path / "i").mkdir()
    (tmp_path / "i/again").symlink_to(tmp_path / "i")
    assert pairs("i/a.jpg", "m/a.png") == [("i/a.jpg", "m/a.png")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["i/a.jpg", "i/b.jpg", "m/a.png"], r"b\.jpg has no mask"),
        (["i/a.jpg", "i/A.png", "m/a.png"], r"one stem: .*A\.png and .*a\.jpg"),
        (["i/x/a.jpg", "i/y/a.jpg", "m/a.png"], "one stem"),
        (["i/x/a.jpg", "i/y/a.jpg", "m/x/a.png"], r"y.a\.jpg has no mask"),
        (["i/a.jpg", "m/a.png", "m/a_gt.png"], r"a\.jpg has two masks"),
        (["i/a.txt", "m/a.png"], "no images"),
    ],
)
def test_what_cannot_be_paired_is_named(names, message, pairs):
    with pytest.raises(ValueError, match=message):
        pairs(*names)


def test_msrc_as_a_users_folders_equals_its_loader(data_folder, tmp_path):
    legend = tmp_path / "legend.txt"
    lines = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in COLORS.items()]
    legend.write_text("\n".join([*lines, "void:0,0,0::"]))
    root = data_folder / "msrc"
    data = datasets.load_folders(root / "Images", root / "GroundTruth", legend)
    published = datasets.load_msrc(root)
    assert data.classes == published.classes
    masks = dict(zip(published.all.names, published.all.masks, strict=True))
    for image, mask in zip(data.images[::9], data.masks[::9], strict=True):
        assert np.array_equal(mask, masks[image.stem])
