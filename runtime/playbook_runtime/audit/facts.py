"""What an index keeps of a session: its clock, a few facts to count, and keys to find it by.

Keys are stored, so the way that they are made is part of the audit format.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from operator import countOf
from typing import Any, NamedTuple

from playbook_runtime.audit.body import inputs_of
from playbook_runtime.audit.markers import erased_by, is_note
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.run.rows import NO_REQUIRED_ROW
from playbook_runtime.values import convert

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[-+]?([0-9]{1,60}\.?[0-9]{0,60}|\.[0-9]{1,60})([eE][-+]?[0-9]{1,3})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Facts(NamedTuple):
    """How a session went. It holds nothing about the case, so many sessions share one."""

    bundle: str
    label: str
    route: str
    rule: str | None
    undecided: tuple[str, ...]
    shadow: tuple[str, ...]
    ran: tuple[str, ...]
    failed: tuple[str, ...]
    empty: tuple[str, ...]
    assumed: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


class Entry(NamedTuple):
    """A record in the index. Only a session that can be read has a clock and facts."""

    clock: int | None = None
    facts: str | None = None
    keys: frozenset[int] = frozenset()


def ticks(moment: datetime) -> int:
    """Return a time as microseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND


def moment_of(clock: int) -> datetime:
    """Return the time that `ticks` was given."""
    return _EPOCH + clock * _MICROSECOND


def key_of(kind: str, value: str = "") -> int:
    """Return the key of the sessions that have, say, this `label`."""
    text = f"{kind}\n{value}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)


DAMAGED = key_of("damaged")
FOR_A_PERSON = key_of("for a person")
ASSUMED = key_of("assumed")


def input_key(name: str, value: Any) -> int:
    """Return the key of an input. It is typed without its type, so `5` and `5.0` share a key."""
    text = value if isinstance(value, str) else json.dumps(value)
    if _NUMBER.fullmatch(text):
        text = "{}/{}".format(*Decimal(text).as_integer_ratio())
    elif text.lower() in ("true", "false"):
        text = text.lower()
    elif (moment := _as_time(text)) is not None:
        text = moment.isoformat()
    return key_of(f"input {name}", text)


def is_input(stored: Any, typed: str) -> bool:
    """Say whether two values with one key are the same input: the texts `007` and `7` are not."""
    return not isinstance(stored, str) or stored == typed or _as_time(stored) is not None


def entry_of(record: AuditRecord) -> Entry:
    """Return what the index keeps of a record. Its hash is checked only when it is found."""
    if is_note(record) or erased_by(record) is not None:
        return Entry()
    try:
        body = json.loads(record.body)
        result = body["result"]
        facts, shared = _write(facts_of(record.bundle_digest, result), result["playbook_id"])
        keys = [input_key(name, x) for name, x in inputs_of(body).items() if x is not None]
        if result["route"] == "review" or body.get("second_look"):
            keys.append(FOR_A_PERSON)
        return Entry(ticks(datetime.fromisoformat(result["ran_at"])), facts, shared.union(keys))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return Entry(keys=frozenset([DAMAGED]))


def facts_of(bundle: str, result: dict[str, Any]) -> Facts:
    """Return the facts of a result, given as its fields."""
    failed: list[str] = []
    empty: list[str] = []
    for query, rows in result["evidence"].items():
        if isinstance(rows, dict):
            (empty if rows["error"] == NO_REQUIRED_ROW else failed).append(query)
        elif not rows or (len(rows) == 1 and countOf(rows[0].values(), None) == len(rows[0])):
            empty.append(query)  # an aggregate over no rows gives one row of nulls
    return Facts(
        bundle, result["label"], result["route"], result["hard_rule_triggered"],
        tuple(result["undecided_rules"]), tuple(result.get("shadow_matches", ())),
        tuple(result["evidence"]), tuple(failed), tuple(empty),
        tuple(result.get("assumed_rules", ())), tuple(result.get("tags", ())),
    )  # fmt: skip


@lru_cache(maxsize=4096)
def read_facts(text: str) -> Facts:
    """Return the facts of an entry."""
    fields: list[Any] = [tuple(x) if isinstance(x, list) else x for x in json.loads(text)]
    return Facts(*fields)


@lru_cache(maxsize=4096)
def _write(facts: Facts, playbook: str) -> tuple[str, frozenset[int]]:
    named = [("playbook", playbook), ("label", facts.label), ("route", facts.route)]
    named += [("shadow_rule", rule) for rule in facts.shadow]
    named += [("assumed_rule", rule) for rule in facts.assumed]
    named += [("tag", tag) for tag in facts.tags]
    if facts.rule is not None:
        named.append(("rule", facts.rule))
    keys = [key_of(*each) for each in named] + ([ASSUMED] if facts.assumed else [])
    # The index of an earlier release lacks the last two facts, and must still agree with ours.
    written = facts if facts.assumed or facts.tags else facts[:-2]
    return json.dumps(written, separators=(",", ":")), frozenset(keys)


def _as_time(text: str) -> datetime | None:
    try:
        moment: datetime | None = convert(text, "datetime") if _DATE.match(text) else None
    except ValueError:
        return None
    return moment
