"""CLEVA: 31 Chinese tasks, as HELM runs them. Li et al. 2023, arXiv 2308.04813."""

from zheval.benchmarks.cleva.benchmark import Cleva

__all__ = ["Cleva"]
