"""Tests with the data whether a case can see what happened after its clock."""

from playbookc.measure.backtest.future.finding import find_leaks
from playbookc.measure.backtest.future.leak import INPUT, Leak

__all__ = ["INPUT", "Leak", "find_leaks"]
