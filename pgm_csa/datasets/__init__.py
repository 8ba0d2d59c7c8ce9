"""Labelled images: published datasets and generated scenes."""

from pgm_csa.datasets.base import Dataset, LabelledImages
from pgm_csa.datasets.generated import make_scenes
from pgm_csa.datasets.he2004 import load_corel, load_sowerby
from pgm_csa.datasets.msrc import MSRC_TERMS, download_msrc, load_msrc

__all__ = [
    "MSRC_TERMS",
    "Dataset",
    "LabelledImages",
    "download_msrc",
    "load_corel",
    "load_msrc",
    "load_sowerby",
    "make_scenes",
]
