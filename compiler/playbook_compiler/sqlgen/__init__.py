"""Compiles a whole playbook, queries and rules together, to one set-based SQL statement.

The statement never gives another answer than a run would. Where it cannot vouch for a case, it
marks the case as unsure. Where it cannot express a playbook at all, it raises Inexpressible.
"""

from playbook_compiler.sqlgen.builder import Inexpressible
from playbook_compiler.sqlgen.joining import NotJoinable
from playbook_compiler.sqlgen.queries import evidence_sql
from playbook_compiler.sqlgen.statement import (
    backtest_sql,
    plan_for_values,
    queries_needed,
    queries_that_can_run,
    values_sql,
)
from playbook_compiler.sqlgen.warehouse import warehouse_sql

__all__ = [
    "Inexpressible",
    "NotJoinable",
    "backtest_sql",
    "evidence_sql",
    "plan_for_values",
    "queries_needed",
    "queries_that_can_run",
    "values_sql",
    "warehouse_sql",
]
