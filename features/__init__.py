"""From subject x feature tables to scores, SHAP values and subtypes.

Names are imported on first use, so that reading a table does not load scikit-learn.
"""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
