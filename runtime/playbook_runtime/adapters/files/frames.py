"""Saves a data frame as Parquet, so that it is read and checked just as a data file is.

Frames are known by what they can do, so neither pandas nor Polars is imported.
"""

import re
from datetime import datetime
from numbers import Number
from typing import Any

from playbook_runtime.adapters.files.layout import check_distinct
from playbook_runtime.errors import EvidenceError, describe_exception, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.numbers import SAFE_INTEGER
from playbook_runtime.values import as_built_in

try:
    import pyarrow
    from pyarrow import compute, parquet, types
except ImportError:
    raise EvidenceError("data frames are read through Arrow; run `pip install pyarrow`") from None

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def save_frame(
    frame: Any, path: StrPath, called: str, *, cut: bool = False, zone: str | None = None
) -> Any:
    """Write a frame as it is now and return it as Arrow's, or raise EvidenceError.

    `called` names it in messages. Nanoseconds go to the nearest microsecond, or are `cut` as a
    data file's are. `zone` is given to the times that have none.
    """
    try:
        table = _as_arrow(frame)
        check_distinct(table.column_names)
        if not table.num_columns:
            raise ValueError("has no columns")
        columns = [_in_zone(_for_sql(column, cut), zone) for column in table.columns]
        parquet.write_table(table := pyarrow.table(columns, names=table.column_names), path)
    except pyarrow.ArrowException as error:
        raise EvidenceError(f"{called} cannot be read: {describe_exception(error)}") from None
    except ValueError as error:
        raise EvidenceError(f"{called} {error}") from None
    return table


def text_times(table: Any) -> list[str]:
    """Name the columns of an Arrow table whose first value is a date or a time, as text."""
    firsts = (next((x.as_py() for x in column[:100] if x.is_valid), None) for column in table)
    return [
        name
        for name, first in zip(table.column_names, firsts, strict=True)
        if isinstance(first, str) and re.match(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}($|[T ])", first)
    ]


def _as_arrow(frame: Any) -> Any:
    kind = type(frame)  # a frame itself may answer to any of its columns' names
    if hasattr(kind, "collect") and hasattr(kind, "collect_schema"):  # a LazyFrame
        return _as_arrow(frame.collect())
    if hasattr(kind, "iloc") and frame.ndim == 2:
        return _from_pandas(frame)
    if not hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "dtype"):
        raise ValueError(f"should be a pandas, Polars or Arrow table, but is a `{kind.__name__}`")
    if hasattr(kind, "collect_schema"):
        for name, dtype in frame.collect_schema().items():
            if str(dtype) == "Object":  # Arrow would get the objects' addresses
                raise ValueError(f"has Python objects in {shorten(name)}; convert it or drop it")
        if hasattr(kind, "to_arrow"):  # its stream has categories that Parquet cannot hold
            return frame.to_arrow()
    return pyarrow.table(frame)


def _from_pandas(frame: Any) -> Any:
    if frame.columns.nlevels > 1:
        raise ValueError("has several rows of column names; give each column one name")
    columns = [(str(name), series) for name, series in frame.items()]
    index = [
        (str(name), frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    named = index + columns
    return pyarrow.table([_from_series(*each) for each in named], names=[n for n, _ in named])


def _from_series(name: str, series: Any) -> Any:
    advice = "give the column one plain type, as with `astype`, or drop it"
    if series.dtype.name == "category":
        if series.cat.categories.dtype.name.startswith("interval"):  # as from `pandas.cut`
            series = series.cat.rename_categories(str)
        series = series.astype(object)
    if series.dtype.name == "object":
        # Arrow would turn some mixtures into their first kind, such as a time into its date.
        present = series.dropna()
        if len(kinds := sorted({_kind_of(value) for value in present})) > 1:
            raise ValueError(f"mixes {' and '.join(kinds)} in {shorten(name)}; {advice}")
        if kinds == ["numbers"]:  # or Arrow would widen a float32 that stands beside others
            series = type(series)([as_built_in(each) for each in series], dtype=object)
    if series.dtype.name.startswith("period"):  # Arrow would give its count of periods
        raise ValueError(f"has periods in {shorten(name)}; use `dt.to_timestamp()`, or drop it")
    try:
        column = pyarrow.array(series, from_pandas=True)
    except (pyarrow.ArrowException, OverflowError, TypeError, UnicodeError):
        raise ValueError(f"has values in {shorten(name)} that Arrow refuses; {advice}") from None
    if series.dtype.name == "float64" and column.null_count:
        return _without_made_floats(column)
    return column


def _kind_of(value: object) -> str:
    plain = value if type(value) is str else as_built_in(value)
    if isinstance(plain, str):
        return "text"
    if isinstance(plain, datetime):
        return "times with a zone" if plain.tzinfo else "times with no zone"
    if isinstance(plain, Number) and not isinstance(plain, bool):
        return "numbers"
    return "lists" if isinstance(plain, list | tuple) else f"`{type(plain).__name__}`"


def _without_made_floats(column: Any) -> Any:
    """Undo what pandas does to a column of integers, or of no values, that has a null."""
    if column.null_count == len(column):
        return pyarrow.nulls(len(column))
    is_whole = compute.all(compute.equal(column, compute.trunc(column))).as_py()
    if is_whole and compute.max(compute.abs(column)).as_py() < SAFE_INTEGER:
        return column.cast("int64")
    return column


def _in_zone(column: Any, zone: str | None) -> Any:
    if zone is None or not types.is_timestamp(column.type) or column.type.tz:
        return column
    return compute.assume_timezone(column, zone, ambiguous="earliest", nonexistent="earliest")


def _for_sql(column: Any, cut: bool) -> Any:
    kind = column.type
    if types.is_timestamp(kind) and kind.unit == "ns":
        # A time made from float seconds may fall just short of the microsecond that they spell.
        # Cut, it would lie in the past of a case whose clock is those seconds.
        shortened = compute.floor_temporal if cut else compute.round_temporal
        in_utc = shortened(column.cast(pyarrow.timestamp("ns")), unit="microsecond")
        return in_utc.cast(pyarrow.timestamp("us")).cast(pyarrow.timestamp("us", kind.tz))
    if types.is_duration(kind):  # Parquet would keep the count and lose its unit
        counts = column.cast("int64").cast("float64", safe=False)
        return compute.divide(counts, _PER_SECOND[kind.unit])
    return column
