"""Regions and their features. Knows pixels, not CRFs."""

from pgm_csa.vision.features.base import Features
from pgm_csa.vision.features.color_texture import ColorTexture
from pgm_csa.vision.features.filter_bank import FilterBank
from pgm_csa.vision.features.gradients import GradientStructure
from pgm_csa.vision.regions import Blocks, Felzenszwalb, NormalizedCut, Regions, Slic

__all__ = [
    "Blocks",
    "ColorTexture",
    "Features",
    "Felzenszwalb",
    "FilterBank",
    "GradientStructure",
    "NormalizedCut",
    "Regions",
    "Slic",
]
