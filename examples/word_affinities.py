"""Figure 4 of Batra, Sukthankar and Chen (2008): the affinity of two visual words for every pair of
classes, and images in which the words meet."""

from collections import defaultdict

import matplotlib.pyplot as plt
import numpy as np
from shared import msrc_or_scenes, options, save
from skimage.segmentation import mark_boundaries

from pgm_csa import plots, presets


def meetings(graphs, popularity):
    """{(word, word): {image: (region, region)}} for neighbours with different labels and words.

    A region's word is the nearest one, whose posterior most exceeds its popularity.
    """
    found = defaultdict(dict)
    for image, graph in enumerate(graphs):
        posteriors = graph.nodes(data="word_posterior")
        words = {node: int(np.argmax(p / popularity)) for node, p in posteriors}
        for i, j in graph.edges:
            if graph.nodes[i]["label"] != graph.nodes[j]["label"] and words[i] != words[j]:
                found[words[i], words[j]][image] = i, j
                found[words[j], words[i]][image] = j, i
    return found


def main():
    parser = options(__doc__)
    parser.add_argument("--words", type=int, nargs=2, help="default: the two that meet most often")
    arguments = parser.parse_args()
    data = msrc_or_scenes(arguments.data)
    scenes = presets.batra2008().prepare(data.train.images)
    model = presets.batra2008().fit(scenes, data.train.masks, data.classes)
    graphs = [model.region_graph(scene) for scene in scenes]
    found = meetings(graphs, model.node_model_.popularity_)
    words = tuple(arguments.words or max(found, key=lambda pair: len(found[pair])))

    table = model.affinities(*words)
    print(f"The most favoured classes for words {words}:")
    print(table.stack().nlargest(5).to_string(float_format="%.1f"))

    figure, axes = plt.subplot_mosaic("TTTab;TTTcd;TTTef", figsize=(13, 7), layout="constrained")
    plots.affinities(table, axes.pop("T"))
    for ax in axes.values():
        ax.set_axis_off()
    for ax, (image, regions) in zip(axes.values(), found[words].items(), strict=False):
        picture, graph = data.train.images[image], graphs[image]
        for region, color in zip(regions, [(1, 0, 0), (1, 1, 0)], strict=True):
            picture = mark_boundaries(picture, np.equal(graph.graph["segments"], region), color)
        ax.imshow(picture)
        ax.set_title(" and ".join(data.classes[graph.nodes[r]["label"]] for r in regions))
    save(figure, arguments.output, "word_affinities.png")


if __name__ == "__main__":
    main()
