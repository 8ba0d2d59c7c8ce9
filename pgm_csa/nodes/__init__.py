"""Node models: from a region's features to what the CRF reads."""

from pgm_csa.nodes.base import NodeModel
from pgm_csa.nodes.classifier import ClassifierScores
from pgm_csa.nodes.expansion import QuadraticFeatures, RawFeatures
from pgm_csa.nodes.given import GivenScores
from pgm_csa.nodes.ridge import KernelRidge
from pgm_csa.nodes.words import VisualWords

__all__ = [
    "ClassifierScores",
    "GivenScores",
    "KernelRidge",
    "NodeModel",
    "QuadraticFeatures",
    "RawFeatures",
    "VisualWords",
]
