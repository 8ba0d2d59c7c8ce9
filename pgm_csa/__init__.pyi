from .inference.beliefs import Beliefs as Beliefs
from .inference.mean_field import mean_field as mean_field
from .inference.pairwise import loopy_bp as loopy_bp
from .inference.pairwise import loopy_bp_batch as loopy_bp_batch
