"""Turns a query's slots into placeholders and the values to bind to them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, assert_never

from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Slot, Sql

Binder = Callable[[Mapping[str, Any], datetime], tuple[str, list[Any]]]
ZONE = ":zone"  # among the parameters, if the clock is a local time. No input can have this name.


def positional(
    sql: Sql, placeholder: str, adapt: Callable[[Any], Any], percent: str = "%%"
) -> Binder:
    """Return a binder for an engine whose placeholders are all alike, such as `?` or `%s`.

    With `%s`, the query's own `%` is written as `percent`.
    """
    fragments = [
        each.replace("%", percent) if "%" in placeholder else each for each in sql.fragments
    ]
    text, values = placeholder.join(fragments), slot_values(sql.slots, adapt)
    return lambda parameters, now: (text, values(parameters, now))


def slot_values(
    slots: Sequence[Slot], adapt: Callable[[Any], Any]
) -> Callable[[Mapping[str, Any], datetime], list[Any]]:
    """Return a function from the inputs and the clock to the value of each slot."""
    getters = [_getter(slot, adapt) for slot in slots]

    def values(parameters: Mapping[str, Any], now: datetime) -> list[Any]:
        try:
            return [get(parameters, now) for get in getters]
        except KeyError as error:
            raise EvidenceError(f"no input supplies the parameter `:{error.args[0]}`") from None

    return values


def _getter(
    slot: Slot, adapt: Callable[[Any], Any]
) -> Callable[[Mapping[str, Any], datetime], Any]:
    name = slot.name
    if slot.back_us:
        get, back = _getter(slot._replace(back_us=0), adapt), timedelta(microseconds=slot.back_us)
        return lambda parameters, now: get(parameters, earlier(now, back, parameters.get(ZONE)))
    match slot.source:
        case "now":
            return lambda _, now: adapt(now)
        case "today":
            return lambda _, now: adapt(without_zone(now).date())
        case "time":
            return lambda _, now: adapt(without_zone(now).time())
        case "parameter" if slot.type in ("string", "integer", "float", "number", "boolean"):
            return lambda parameters, _: parameters[name]
        case "parameter":
            return lambda parameters, _: adapt(parameters[name])
    assert_never(slot.source)


def earlier(now: datetime, back: timedelta, zone: tzinfo | None = None) -> datetime:
    """Return the time so long ago, or the first that there is. With a zone, both are local."""
    try:
        if zone is None:
            return now - back
        # In UTC, since local clocks may have changed in between.
        then = now.replace(tzinfo=zone).astimezone(UTC) - back
        return then.astimezone(zone).replace(tzinfo=None)
    except OverflowError:
        return datetime.min.replace(tzinfo=now.tzinfo)


def without_zone(value: Any) -> Any:
    """Return a time in UTC with no zone, and any other value as it is."""
    if isinstance(value, datetime) and value.tzinfo is not None:
        return datetime.combine((utc := value.astimezone(UTC)).date(), utc.time())
    return value
