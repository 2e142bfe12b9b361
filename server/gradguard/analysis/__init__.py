"""Entry points, which files each one read, and results kept until those change."""

from gradguard.analysis.results import Cancelled, Coverage, Preview, Report, Run, Suspect
from gradguard.analysis.trials import Trial
from gradguard.analysis.workspace import Workspace

__all__ = ["Cancelled", "Coverage", "Preview", "Report", "Run", "Suspect", "Trial", "Workspace"]
