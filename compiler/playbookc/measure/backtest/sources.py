"""A backtest of a playbook whose queries are served by several databases."""

from collections.abc import Sequence

from playbook_runtime import EvidenceError
from playbook_runtime.run.stores import TupleStore
from playbookc.engines.engine import Engine, NewFile, Rows


class SeveralSources(Engine):
    """No statement can reach them all, so each case is a run."""

    dialect = "several sources"
    errors = (EvidenceError,)
    jobs = 4

    def __init__(self, store: TupleStore) -> None:
        super().__init__()
        self.store = store

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        raise EvidenceError("with several sources, a table of cases needs a default database")
