"""The parts of `ImageLabeler()`."""

from pgm_csa.crf import GraphCRF
from pgm_csa.nodes import VisualWords
from pgm_csa.vision import ColorTexture, Felzenszwalb


def regions() -> Felzenszwalb:
    return Felzenszwalb()


def features() -> ColorTexture:
    return ColorTexture()


def node_model() -> VisualWords:
    return VisualWords()


def crf() -> GraphCRF:
    return GraphCRF()
