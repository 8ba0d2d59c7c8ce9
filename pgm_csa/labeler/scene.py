"""An image with its regions and features, and the part of a model that computes them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import joblib
import numpy as np
from joblib import Memory

from pgm_csa.vision.features.base import Features
from pgm_csa.vision.partition import Partition
from pgm_csa.vision.photo import Photo
from pgm_csa.vision.pixel_form import PixelForm
from pgm_csa.vision.region_graph import RegionGraph, build_region_graph
from pgm_csa.vision.regions import Regions, check_segments

_hashes: WeakKeyDictionary[Features, str] = WeakKeyDictionary()


class Scene:
    """An image that keeps its regions and features. Accepted wherever an image is.

    Each result is kept with the fitted part that made it. Another model, or the same one fitted
    again, therefore never reads a stale result: it computes its own.

    Attributes:
        origin: the image's own values and the form they were read in, for a model of another form.
    """

    def __init__(
        self,
        photo: Photo,
        segments: np.ndarray | None = None,
        origin: tuple[np.ndarray, PixelForm] | None = None,
    ) -> None:
        self.photo, self.origin = photo, origin
        self.own_partition = (
            None if segments is None else Partition(check_segments(segments, photo))
        )
        self._results: dict[str, tuple[object, Any]] = {}

    def in_form(self, form: PixelForm | None) -> "Scene":
        """This scene or, if `form` reads its image otherwise, a new one."""
        if form is None or self.origin is None:
            return self
        stored, own = self.origin
        if own == form or own.conversion(stored) == form.conversion(stored):
            return self
        photo = Photo(form.to_unit_floats(stored), self.photo.probabilities)
        segments = self.own_partition.segments if self.own_partition else None
        return Scene(photo, segments, (stored, form))

    def recall(self, name: str, maker: object) -> Any:
        """The result `name` if `maker` made it, else None."""
        made_by, result = self._results.get(name, (None, None))
        return result if made_by == maker else None

    def remember(self, name: str, maker: object, compute: Callable[[], Any]) -> Any:
        """`recall`, or else compute the result and keep it."""
        result = self.recall(name, maker)
        if result is None:
            result = compute()
            self._results[name] = (maker, result)
        return result


class FrontEnd(NamedTuple):
    """The parts of a model that read pixels."""

    regions: Sequence[Regions]
    features: Features
    memory: Memory
    pixel_form: PixelForm | None = None

    def partitions(self, scene: Scene) -> list[Partition]:
        if scene.own_partition:
            return [scene.own_partition]
        compute = partial(self.memory.cache(_partition), self.regions, scene.photo)
        return scene.remember("partitions", _settings(self.regions), compute)

    def region_graphs(self, scenes: Sequence[Scene]) -> list[list[RegionGraph]]:
        """For each scene, a graph for each of its partitions."""
        # Features that learn nothing are known by their settings, and so outlive a new fit.
        features = self.features if self.features.sample_size else _settings([self.features])
        maker = (_settings(self.regions), features)
        new = [scene for scene in scenes if scene.recall("graphs", maker) is None]
        images = [(scene.photo, self.partitions(scene)) for scene in new]
        describe = self.memory.cache(_describe, ignore=["features"])
        described = describe(self.features, self._features_key(), images) if new else []
        made = dict(zip(new, described, strict=True))
        return [scene.remember("graphs", maker, partial(made.get, scene)) for scene in scenes]

    def _features_key(self) -> object:
        """Learned features are large and never change, so each is hashed once, not per image."""
        if not (self.features.sample_size and getattr(self.memory, "location", True)):
            return self.features
        if self.features not in _hashes:
            _hashes[self.features] = joblib.hash(self.features)
        return _hashes[self.features]


def _settings(parts: Sequence[Regions | Features]) -> list[tuple[type, dict[str, Any]]]:
    return [(type(part), vars(part).copy()) for part in parts]


def _partition(regions: Sequence[Regions], photo: Photo) -> list[Partition]:
    return [each.partition(photo) for each in regions]


def _describe(
    features: Features, key: object, images: Sequence[tuple[Photo, Sequence[Partition]]]
) -> list[list[RegionGraph]]:
    return [
        [build_region_graph(photo, *pair) for pair in zip(partitions, described, strict=True)]
        for (photo, partitions), described in zip(
            images, features.describe_batch(images), strict=True
        )
    ]
