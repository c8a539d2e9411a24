"""From recordings to evoked responses and peak measures.

Names are imported on first use, so that ``import erp`` costs nothing.
"""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
