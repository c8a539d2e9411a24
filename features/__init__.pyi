from .analysis import check_labels as check_labels
from .analysis import classify as classify
from .groups import ColumnGroups as ColumnGroups
from .protocols import PROTOCOLS as PROTOCOLS
from .result import Classification as Classification
