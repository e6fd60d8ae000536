"""Self-contained HTML pages: a run's report, a screen's, and a universe's."""

from quantsel.report.pages import render_report, render_selection

__all__ = ["render_report", "render_selection"]
