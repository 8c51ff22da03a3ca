"""The unknown rows and inputs of a problem, and reading a witness from a solution."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

from playbook_compiler.proofs.arithmetic import DAY, EPOCH, MICROSECOND, as_number
from playbook_compiler.proofs.layout import Layout
from playbook_compiler.proofs.smt import (
    ONE,
    ZERO,
    Preference,
    SmtProblem,
    Sort,
    Value,
    at_most,
    either,
    equal,
    no,
    real,
)
from playbook_compiler.proofs.texts import Test, Texts
from playbook_compiler.proofs.world import USUAL_NOW, Witness, World
from playbook_runtime.expressions.builtins.arithmetic import EARLIEST, LATEST
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.protocols import DEFAULT_MAX_ROWS
from playbook_runtime.values import ITEM_TYPES, Type

if TYPE_CHECKING:
    from playbook_compiler.proofs.solver import Solution

ASKED = "asked "  # starts the name of a made-up input; no real name holds a space
_MOST_WITNESS_ROWS = 12
_CLOCK_YEARS = (1970, 3000)  # near the year 1, even `now - 24h` would overflow


class Cell:
    """An unknown value of a column, an input or the clock."""

    def __init__(self, problem: SmtProblem, kind: Type, for_witness: bool) -> None:
        self.is_list = kind in ITEM_TYPES  # a witness gives it one item
        self.type = kind = ITEM_TYPES.get(kind, kind)
        sort: Sort = (
            "Bool" if kind == "boolean" else "Real" if kind in ("float", "number") else "Int"
        )
        self.null, self.name = problem.fresh("Bool"), problem.fresh(sort)
        self.term = self.name
        if kind in ("integer", "date", "datetime", "duration"):
            self.term = f"(to_real {self.name})"
        if kind == "date":
            self.term = f"(* {real(DAY)} {self.term})"
        if kind in ("date", "datetime"):
            problem.require(at_most(real(as_number(EARLIEST)), self.term, real(as_number(LATEST))))
            if for_witness:
                recent = [real(as_number(USUAL_NOW) + days * DAY) for days in (-400, 0)]
                problem.prefer(at_most(recent[0], self.term, recent[1]), Preference.PLAIN)
                problem.prefer(f"(is_int (/ {self.term} 1000000.0))", Preference.PLAIN)

    def read(self, solution: "Solution", spell: Callable[[int], str]) -> Any:
        if solution.holds(self.null):
            return None
        return (self._item(solution, spell),) if self.is_list else self._item(solution, spell)

    def _item(self, solution: "Solution", spell: Callable[[int], str]) -> Any:
        if self.type == "boolean":
            return solution.holds(self.name)
        if self.type in ("float", "number"):
            exact = solution.real(self.name)
            return int(exact) if exact.denominator == 1 and self.type == "number" else float(exact)
        number = solution.integer(self.name)
        match self.type:
            case "string" | "any":
                return spell(number)
            case "date":
                return EPOCH.date() + timedelta(days=number)
            case "datetime":
                return EPOCH + number * MICROSECOND
            case "duration":
                return number * MICROSECOND
        return number


class Row:
    """A row that may be there, standing for `weight` rows just like it."""

    def __init__(self, problem: SmtProblem, is_witness: bool) -> None:
        self.present = problem.fresh("Bool")
        self.is_witness = is_witness  # the rows that its `in` finds are in the tables too
        self.weight = ONE
        self.copies: str | None = None
        self.cells: dict[str, Cell] = {}
        # The row before, by the time that orders the rows, as two versions may differ, and filter.
        self.before: dict[tuple[Expr, ...], Row] = {}
        self.spread: dict[str, str] = {}  # by column: how many copies get a value of their own
        self.products: dict[Expr, str] = {}  # by summed value: that value times `weight`


class Tables:
    """Cells are declared as they are first read."""

    def __init__(
        self, problem: SmtProblem, world: World, layouts: dict[str, Layout], for_witness: bool
    ) -> None:
        self._problem = problem
        self._world = world
        self._for_witness = for_witness
        self._inputs: dict[str, Cell] = {}
        self._now: Cell | None = None
        self.texts = Texts(problem, for_witness)
        self.rows = {query: self._rows(layout) for query, layout in layouts.items()}

    def _rows(self, layout: Layout) -> list[Row]:
        problem, count = self._problem, sum(layout)
        if self._for_witness:
            count = min(count + 2 if layout.weighted else count, _MOST_WITNESS_ROWS)
        rows = [Row(problem, self._for_witness or at < layout.witnesses) for at in range(count)]
        for at, row in enumerate(rows):
            if self._for_witness:
                problem.prefer(no(row.present), Preference.NO_ROW)
            if self._for_witness and layout.weighted:
                row.copies = problem.fresh("Int")
                row.weight = f"(to_real {row.copies})"
                problem.require(at_most("1", row.copies, str(DEFAULT_MAX_ROWS)))
                problem.prefer(equal(row.copies, "1"), Preference.ONE_COPY)
            elif at >= count - layout.weighted and not self._for_witness:
                row.weight = problem.fresh("Real")
                problem.require(no(at_most(row.weight, ZERO)))
        return rows

    def cell(self, query: str, row: Row, name: str) -> Value:
        if name not in row.cells:
            kind = self._world.columns[query, name.lower()].type
            row.cells[name] = Cell(self._problem, kind, self._for_witness)
            if self._for_witness:
                self._problem.prefer(row.cells[name].null, Preference.PLAIN)
        return Value(either(no(row.present), row.cells[name].null), row.cells[name].term)

    def cell_before(self, previous: Expr, row: Row) -> Value:
        """Take `previous(column)` for one more column. A witness puts a row before, to hold it."""
        if (key := previous.args[1:]) not in row.before:
            row.before[key] = Row(self._problem, is_witness=self._for_witness)
        before = row.before[key].cells
        for column in previous.args[:2]:
            if column.value[1] not in before:
                before[column.value[1]] = Cell(self._problem, column.type, self._for_witness)
        cell, time = (before[column.value[1]] for column in previous.args[:2])
        if self._for_witness:
            null, now = self.cell(previous.value, row, previous.args[1].value[1])
            in_order = no(null), no(time.null), at_most(time.term, now)
            self._problem.require(*in_order, when=no(cell.null))
            self._problem.prefer(cell.null, Preference.PLAIN)
            self._problem.prefer(time.null, Preference.PLAIN)
        return Value(either(no(row.present), cell.null), cell.term)

    def input(self, name: str) -> Value:
        if name not in self._inputs:
            field = self._world.inputs.get(name)
            kind = field.type if field else "boolean"
            cell = self._inputs[name] = Cell(self._problem, kind, self._for_witness)
            if field and field.required:
                self._problem.require(no(cell.null))
            elif self._for_witness:
                self._problem.prefer(cell.null, Preference.USUAL_SETTING)
            if field and field.pattern is not None and kind == "string" and self._for_witness:
                self._problem.require(
                    either(cell.null, self.texts.test(Test("validates", field.pattern), cell.term))
                )
        return Value(self._inputs[name].null, self._inputs[name].term)

    def now(self) -> Value:
        if self._now is None:
            self._now = Cell(self._problem, "datetime", self._for_witness)
            ends = [real(as_number(USUAL_NOW.replace(year=year))) for year in _CLOCK_YEARS]
            self._problem.require(no(self._now.null), at_most(ends[0], self._now.term, ends[1]))
            if self._for_witness:
                usual = equal(self._now.term, real(as_number(USUAL_NOW)))
                self._problem.prefer(usual, Preference.USUAL_SETTING)
        return Value("false", self._now.term)

    def witness(self, solution: "Solution") -> Witness:
        """Read a solution. Raises OverflowError for a value that the language cannot hold."""
        spell = self.texts.speller(solution)
        given = _read(self._inputs, solution, spell)
        asked = {name for name in given if name.startswith(ASKED)}
        rows: dict[str, list[dict[str, Any]]] = {}
        for query, table in self.rows.items():
            for row in table:
                if solution.holds(row.present):
                    values, made = _read(row.cells, solution, spell), rows.setdefault(query, [])
                    earlier = [_read(x.cells, solution, spell) for x in row.before.values()]
                    made += filter(None, earlier)
                    spread = {name: solution.integer(extra) for name, extra in row.spread.items()}
                    for copy in range(solution.integer(row.copies) if row.copies else 1):
                        own = [name for name in values if 0 < copy <= spread.get(name, 0)]
                        made.append(
                            values | {name: another(values[name], len(made)) for name in own}
                        )
        return Witness(
            self._world.usual_inputs | {k: v for k, v in given.items() if k not in asked},
            rows,
            frozenset(name.removeprefix(ASKED) for name in asked if given[name]),
            self._now.read(solution, spell) if self._now else USUAL_NOW,
        )


def _read(
    cells: dict[str, Cell], solution: "Solution", spell: Callable[[int], str]
) -> dict[str, Any]:
    values = {name: cell.read(solution, spell) for name, cell in cells.items()}
    return {name: value for name, value in values.items() if value is not None}


def another(value: Any, step: int) -> Any:
    """Return a value of the same type, which is a different one for each step."""
    if isinstance(value, str):
        return f"{value}{step}"
    if isinstance(value, date):
        return value + step * (
            timedelta(seconds=1) if isinstance(value, datetime) else timedelta(1)
        )
    return value + step * (MICROSECOND if isinstance(value, timedelta) else 1)
