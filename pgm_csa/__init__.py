"""Image labelling with region CRFs, and fast loopy and exact inference for pgmpy."""

import lazy_loader

# Names load on first use, so array users never pay for pgmpy or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
