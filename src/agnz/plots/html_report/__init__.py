"""One self-contained HTML page for a run."""

from agnz.plots.html_report.build import report

__all__ = ["report"]
