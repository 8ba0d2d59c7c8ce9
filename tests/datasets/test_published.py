import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pgm_csa import ImageLabeler, datasets, metrics, presets


@pytest.fixture(scope="module")
def msrc(data_folder):
    return datasets.load_msrc(data_folder / "msrc")


def test_msrc_has_the_published_split_and_void(msrc):
    assert (len(msrc.train), len(msrc.validation), len(msrc.test)) == (276, 59, 256)
    pixels = np.concatenate([mask.ravel() for mask in msrc.all.masks])
    assert np.unique(pixels).tolist() == list(range(-1, 21))
    assert np.mean(pixels < 0) == pytest.approx(0.28, abs=0.015)


def test_msrc_as_distributed_reads_the_same(msrc, data_folder):
    sample, whole = datasets.load_msrc(data_folder / "msrc-bmp-sample").all, msrc.all
    assert len(sample) == 4
    for name, image, mask in zip(sample.names, sample.images, sample.masks, strict=True):
        assert_array_equal(image, whole.images[whole.names.index(name)])
        assert_array_equal(mask, whole.masks[whole.names.index(name)])


@pytest.mark.parametrize(
    ("make", "least"), [(presets.batra2008, 0.69), (ImageLabeler, 0.85)], ids=["paper", "default"]
)
def test_accuracy_on_msrc_validation(make, least, msrc):
    model = make().fit(msrc.train.images, msrc.train.masks)
    labels = model.predict(msrc.validation.images)
    assert metrics.confusion(msrc.validation.masks, labels).pixel_accuracy > least


@pytest.mark.parametrize(
    ("name", "count", "shape"), [("corel", 100, (120, 180)), ("sowerby", 104, (64, 96))]
)
def test_corel_and_sowerby(name, count, shape, data_folder):
    load = getattr(datasets, f"load_{name}")
    data = load(data_folder / name)
    assert len(set(data.all.names)) == count
    assert len(data.train) == round(0.6 * count)
    assert {mask.shape for mask in data.all.masks} == {shape}
    assert set(np.unique(data.all.masks)) - {-1} == set(data.classes)
    assert load(data_folder / name, seed=1).train.names != data.train.names


@pytest.mark.parametrize("load", [datasets.load_msrc, datasets.load_corel])
def test_an_empty_folder_is_named(load, tmp_path):
    with pytest.raises(ValueError, match=tmp_path.name):
        load(tmp_path)
