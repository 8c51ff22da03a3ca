"""The page that shows what the rules would have done to past cases."""

from playbookc.reports import shipping
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.pages.rendering import render
from playbookc.reports.tables import backtest as tables


def backtest_page(summary: BacktestReport) -> str:
    """Return the page for the summary that `playbookc backtest` gives."""
    return render("backtest", summary=summary, say=shipping, tables=tables)
