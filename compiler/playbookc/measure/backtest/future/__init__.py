"""Tests with the data whether a case can see what happened after its clock.

Start reading at `finding.py`. docs/backtest.md says what is found, and what is not.
"""

from playbookc.measure.backtest.future.finding import examine
from playbookc.measure.backtest.future.leak import INPUT, Findings, Leak

__all__ = ["INPUT", "Findings", "Leak", "examine"]
