"""A run as one zip file that others can verify and import."""

from zheval.analysis.bundle.importing import import_bundle
from zheval.analysis.bundle.verification import Verification, verify
from zheval.analysis.bundle.writing import write_bundle

__all__ = ["Verification", "import_bundle", "verify", "write_bundle"]
