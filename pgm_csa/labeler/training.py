"""The steps of fitting that read images: sampling them, and summarising them by region."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from pgm_csa.crf.model import check_class_count
from pgm_csa.labeler.scene import FrontEnd, Scene
from pgm_csa.labeler.sources import Source, Sources
from pgm_csa.nodes.base import Sample
from pgm_csa.parallel import parallel_map
from pgm_csa.vision.features.base import Features
from pgm_csa.vision.masks import LabelCounts, as_mask, count_labels, labels_in
from pgm_csa.vision.partition import Partition
from pgm_csa.vision.photo import Photo
from pgm_csa.vision.region_graph import RegionGraph

SAMPLE_PIXELS = 2**17  # images that a feature set learns from are held together, so are shrunk


class Summary(NamedTuple):
    """All that training keeps of one segmentation of one image."""

    regions: RegionGraph
    labels: LabelCounts
    image: int
    channels: int
    score_columns: int  # of the probabilities that came with the image

    def sample(self, classes: np.ndarray) -> Sample:
        counts = self.labels.over(classes) / np.float32(self.regions.sizes.sum())
        return Sample(self.regions.features, self.regions.areas, counts, self.image)


def fit_features(
    front_end: FrontEnd, sources: Sources, rng: np.random.Generator, n_jobs: int | None
) -> Features:
    """A fitted copy of the front end's features."""
    chosen = np.sort(rng.permutation(len(sources))[: front_end.features.sample_size])
    shrink = partial(_shrunk, front_end)
    sample = parallel_map(shrink, (sources[i] for i in chosen.tolist()), n_jobs, None, len(chosen))
    fit = front_end.memory.cache(_fit_copy, ignore=["n_jobs"])
    return fit(front_end.features, sample, int(rng.integers(2**32)), n_jobs)


def _shrunk(front_end: FrontEnd, source: Source) -> tuple[Photo, Partition]:
    with source.named_in_errors():
        scene = source.open()
        if source.mask is not None:  # a bad mask should not wait for the slow steps
            as_mask(source.mask, scene.photo.shape)
        if scene.photo.size > SAMPLE_PIXELS:
            scene = Scene(scene.photo.at_most(SAMPLE_PIXELS))
        return scene.photo, front_end.partitions(scene)[0]


def _fit_copy(
    features: Features, sample: Sequence[tuple[Photo, Partition]], seed: int, n_jobs: int | None
) -> Features:
    return clone(features).fit(sample, np.random.default_rng(seed), n_jobs)


def summarise(front_end: FrontEnd, sources: Sources, n_jobs: int | None) -> list[Summary]:
    """One summary for each segmentation of each image."""
    by_image = sources.map(partial(_summarise_one, front_end), front_end, n_jobs, "Images")
    return [summary for summaries in by_image for summary in summaries]


def _summarise_one(front_end: FrontEnd, scene: Scene, source: Source) -> list[Summary]:
    photo = scene.photo
    mask = np.full(photo.shape, -1) if source.mask is None else as_mask(source.mask, photo.shape)
    labels = labels_in(mask)
    check_class_count(max(len(labels), 1))
    columns = 0 if photo.probabilities is None else photo.probabilities.shape[2]
    layers = zip(front_end.region_graphs([scene])[0], front_end.partitions(scene), strict=True)
    return [
        Summary(
            regions,
            count_labels(mask, labels, partition),
            source.number or 0,
            photo.pixels.shape[2],
            columns,
        )
        for regions, partition in layers
    ]


def find_classes(summaries: Sequence[Summary]) -> np.ndarray:
    """The masks' labels or, if the images came with probabilities, one label for each column."""
    first = summaries[0]
    for summary in summaries:
        for what in ("channels", "score_columns"):
            if getattr(summary, what) != getattr(first, what):
                raise ValueError(
                    f"image {summary.image} has {getattr(summary, what)} {what.replace('_', ' ')}, "
                    f"but image {first.image} has {getattr(first, what)}"
                )
    classes = np.unique(np.concatenate([summary.labels.labels for summary in summaries]))
    if first.score_columns and len(classes) != first.score_columns:
        if classes.max(initial=0) >= first.score_columns:
            raise ValueError(
                f"the masks hold label {classes.max()}, but the probabilities have only "
                f"{first.score_columns} columns"
            )
        classes = np.arange(first.score_columns)
    check_class_count(len(classes))
    return classes


def name_classes(classes: np.ndarray, names: Mapping[int, str] | Sequence[str]) -> list[str]:
    """A name for each class, from names by label; a label with none is named by its number."""
    by_label = names if isinstance(names, Mapping) else dict(enumerate(names))
    result = [str(by_label.get(label, label)) for label in classes.tolist()]
    for name in result:
        if result.count(name) > 1:
            raise ValueError(f"two classes are named {name!r}")
    return result
