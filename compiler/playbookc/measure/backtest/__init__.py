"""Runs a playbook's rules over history, in one SQL statement where the data lives."""

from playbookc.engines.engine import Engine
from playbookc.engines.opening import open_engine
from playbookc.measure.backtest.deciding import Disagreement
from playbookc.measure.backtest.result import Backtest, CaseOutcome
from playbookc.measure.backtest.running import run_backtest

__all__ = ["Backtest", "CaseOutcome", "Disagreement", "Engine", "open_engine", "run_backtest"]
