"""Self-contained HTML pages: a run's report, a universe's, a screen's, and factor diagnostics."""

from quantsel.report.pages import render_diagnostics, render_report, render_selection

__all__ = ["render_diagnostics", "render_report", "render_selection"]
