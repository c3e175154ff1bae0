"""Finding benchmark items in training data, and reporting a run without them."""

from zheval.analysis.overlap.clean import clean_filter, clean_result
from zheval.analysis.overlap.report import Overlap, find_overlap, write_matches

__all__ = ["Overlap", "clean_filter", "clean_result", "find_overlap", "write_matches"]
