"""Self-contained HTML pages, about a world or an episode."""

from causalworld.report.episode import write_explanation
from causalworld.report.page import write_report

__all__ = ["write_explanation", "write_report"]
