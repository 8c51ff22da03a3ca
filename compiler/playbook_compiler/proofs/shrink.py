"""Makes a witness minimal: with any row, value or input taken out, it no longer answers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from playbook_compiler.proofs.search import Question
from playbook_compiler.proofs.world import USUAL_NOW, Witness

_MOST_ROWS_READ = 300_000


def shrink(witness: Witness, question: Question) -> Witness:
    """Simplify a witness for as long as the real evaluator still accepts it."""
    budget, improved = _MOST_ROWS_READ, True
    while improved:
        improved = False
        for simpler in _simplifications(witness):
            if (budget := budget - 20 - sum(map(len, simpler.rows.values()))) < 0:
                return witness
            if question.is_answered_by(simpler):
                witness, improved = simpler, True
                break
    return witness


def runs(rows: list[dict[str, Any]]) -> list[tuple[int, int]]:
    """Return the start and end of each run of equal rows."""
    starts = [at for at in range(len(rows)) if at == 0 or rows[at] != rows[at - 1]]
    return list(zip(starts, [*starts[1:], len(rows)], strict=False))


def _simplifications(witness: Witness) -> Iterator[Witness]:
    def with_rows(query: str, rows: list[dict[str, Any]]) -> Witness:
        changed = witness.rows | {query: rows}
        return replace(witness, rows={name: kept for name, kept in changed.items() if kept})

    for query in sorted(witness.asked):
        yield replace(witness, asked=witness.asked - {query})
    for query in sorted(witness.flooded):
        yield replace(witness, flooded=witness.flooded - {query})
    for query in sorted(witness.failed):
        yield replace(witness, failed=witness.failed - {query})
    if witness.now != USUAL_NOW:
        yield replace(witness, now=USUAL_NOW)
    for name in witness.inputs:
        yield replace(witness, inputs={k: v for k, v in witness.inputs.items() if k != name})
    for query, rows in witness.rows.items():
        yield with_rows(query, [])
        for start, end in runs(rows):
            drop = end - start
            while drop:
                yield with_rows(query, rows[: end - drop] + rows[end:])
                drop //= 2
    for query, rows in witness.rows.items():
        for start, end in runs(rows):
            for name, value in rows[start].items():
                rounded = (
                    [round(value, digits) for digits in range(4)] if type(value) is float else []
                )
                for simpler in [None, *rounded]:
                    if simpler == value:
                        break
                    row = {
                        k: v for k, v in (rows[start] | {name: simpler}).items() if v is not None
                    }
                    yield with_rows(query, rows[:start] + [row] * (end - start) + rows[end:])
