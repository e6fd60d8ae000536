"""Self-contained HTML pages: a run's report, a screen's, and a universe's."""

from quantsel.report.pages import render_report, render_selection, render_universe

__all__ = ["render_report", "render_selection", "render_universe"]
