"""Runs a playbook's rules over history, in one SQL statement where the data lives."""

from playbookc.backtest.engines import Engine, open_engine
from playbookc.backtest.result import Backtest, Outcome
from playbookc.backtest.running import run_backtest
from playbookc.backtest.selfcheck import Disagreement

__all__ = ["Backtest", "Disagreement", "Engine", "Outcome", "open_engine", "run_backtest"]
