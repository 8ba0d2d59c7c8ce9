"""From images to label maps: joins `vision`, `nodes` and `crf`."""

from pgm_csa.labeler.estimator import ImageLabeler
from pgm_csa.labeler.scene import Scene

__all__ = ["ImageLabeler", "Scene"]
