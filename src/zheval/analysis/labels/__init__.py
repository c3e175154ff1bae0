"""People's grades: putting replies to raters, and measuring the judge by what they say.

`Review` serves any cases, and `RunReview` those of a stored run.
"""

from zheval.analysis.labels.grades import grade_names
from zheval.analysis.labels.importing import Imported, import_labels
from zheval.analysis.labels.report import Report, report
from zheval.analysis.labels.review import Progress, Review
from zheval.analysis.labels.runs import RunReview
from zheval.analysis.labels.scales import ScaleReport, scale_reports
from zheval.analysis.labels.sheets import first_items, write_sheet
from zheval.benchmarks.cases import Case

__all__ = [
    "Case",
    "Imported",
    "Progress",
    "Report",
    "Review",
    "RunReview",
    "ScaleReport",
    "first_items",
    "grade_names",
    "import_labels",
    "report",
    "scale_reports",
    "write_sheet",
]
