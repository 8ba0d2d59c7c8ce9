import io

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pgm_csa import metrics, plots
from pgm_csa.labeler import Scene
from pgm_csa.vision.painting import label_color, paint_labels
from pgm_csa.vision.photo import as_photo

AWKWARD_NAMES = {0: r"$\bad{$", 3: "_hidden", 7: "50% <b>&"}
IMAGE = np.full((6, 9, 3), 100, np.uint8)
LABELS = np.repeat([[0, 3, 7], [-1, 3, 7]], 3, axis=0).repeat(3, axis=1)


@pytest.fixture
def ax():
    """Axes that must then survive being drawn, which is when matplotlib parses text."""
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_overlay_blends_labelled_pixels_and_names_their_colours(ax):
    plots.overlay(IMAGE, LABELS, AWKWARD_NAMES, ax, colors={3: (200, 0, 100)}, opacity=0.5)
    picture = ax.images[0].get_array()
    assert picture[0, 4].tolist() == [150, 50, 100]
    assert picture[5, 0].tolist() == [100, 100, 100]
    assert texts(ax.get_legend().get_texts()) == list(AWKWARD_NAMES.values())
    assert ax.get_legend().get_patches()[1].get_facecolor()[:3] == (200 / 255, 0, 100 / 255)


def test_a_scene_is_an_image_and_a_list_of_names_must_reach_every_label(ax):
    scene = Scene(as_photo(IMAGE))
    plots.overlay(scene, LABELS, list("abcdefgh"), ax)
    assert texts(ax.get_legend().get_texts()) == ["a", "d", "h"]
    with pytest.raises(ValueError, match="3 names cannot be for labels up to 7"):
        plots.overlay(scene, LABELS, list(AWKWARD_NAMES.values()), ax)


def test_every_label_up_to_the_class_limit_has_its_own_colour():
    assert len({label_color(label) for label in range(256)}) == 256


def test_labels_of_another_size_are_refused():
    with pytest.raises(ValueError, match="shape"):
        paint_labels(IMAGE, LABELS[:-1])


def test_region_graph_puts_nodes_at_centroids_and_skips_added_ones(ax):
    graph = nx.Graph([(0, 1), (1, "added")], segments=(LABELS > 0).astype(int))
    graph.add_nodes_from([(0, {"centroid": (2.5, 1), "label": 0}), (1, {"centroid": (2.5, 6)})])
    plots.region_graph(IMAGE, graph, AWKWARD_NAMES, ax)
    lines, nodes = ax.collections
    assert np.array_equal(lines.get_segments(), [[(1, 2.5), (6, 2.5)]])
    assert nodes.get_offsets().tolist() == [[1, 2.5], [6, 2.5]]
    assert texts(ax.get_legend().get_texts()) == [AWKWARD_NAMES[0]]


def test_uncertainty_is_entropy_over_its_maximum(ax):
    plots.uncertainty(np.array([[[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0.25] * 4]]), ax)
    assert np.allclose(ax.images[0].get_array(), [[0, 0.5, 1]])


def test_learning_curve_marks_the_best_pass(ax):
    plots.learning_curve([0.5, 0.9, 0.7], ax, label=AWKWARD_NAMES[0])
    assert ax.lines[0].get_xydata()[ax.lines[0].get_markevery()].tolist() == [[2, 0.9]]
    with pytest.raises(ValueError, match="validation="):
        plots.learning_curve([], ax)


def test_confusion_matrix_shows_shares_of_each_true_class(ax):
    confusion = metrics.confusion([np.array([[0, 0, 3, 3]])], [np.array([[0, 7, 3, -1]])])
    plots.confusion_matrix(confusion, AWKWARD_NAMES, ax)
    assert ax.images[0].get_array().tolist() == [[50, 0, 50, 0], [0, 50, 0, 50], [0, 0, 0, 0]]
    assert texts(ax.get_xticklabels()) == [*AWKWARD_NAMES.values(), "(no label)"]


def test_affinities_are_centred_on_zero_and_get_a_figure_if_none_is_given():
    matplotlib.use("agg")
    names = pd.Index(AWKWARD_NAMES.values(), name="word 4")
    ax = plots.affinities(pd.DataFrame(np.arange(9.0).reshape(3, 3) - 2, names, names))
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert ax.images[0].get_clim() == (-6, 6)
    assert (ax.get_ylabel(), texts(ax.get_yticklabels())) == ("word 4", list(names))
    matplotlib.pyplot.close(ax.figure)
