"""The Bundle class."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from playbook_runtime.bundle.codec import UnknownOperationError, decode
from playbook_runtime.bundle.verify import verify
from playbook_runtime.errors import BundleError, shorten
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Facts, Plan, Sql
from playbook_runtime.recursion import room_to_recurse, with_room
from playbook_runtime.values import Row, convert

if TYPE_CHECKING:
    from playbook_runtime.expressions.codegen import Evaluator
    from playbook_runtime.files import StrPath

_FORMAT = "playbookc-bundle"
_FORMAT_VERSION = 4  # the one that is written. Every earlier one is read too.
_MAX_BYTES = 256 * 2**20
_REBUILD = "build it again with `playbookc build`"


class Bundle:
    """A compiled playbook. It is immutable, and threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @classmethod
    def load(cls, path: "StrPath") -> "Bundle":
        """Read and verify a bundle file, or raise BundleError."""
        try:
            with open(path, "rb") as file:
                if os.fstat(file.fileno()).st_size > _MAX_BYTES:
                    raise BundleError("too large to be a bundle; the limit is 256 MiB")
                return cls.from_bytes(file.read())
        except OSError as error:
            raise BundleError(f"{os.fspath(path)}: {error.strerror}") from None
        except BundleError as error:
            raise BundleError(f"{os.fspath(path)}: {error}") from None

    @classmethod
    @room_to_recurse()
    def from_bytes(cls, data: bytes) -> "Bundle":
        """Verify and open the bytes of a bundle file, or raise BundleError."""
        try:
            content = json.loads(data)
        except (ValueError, RecursionError):
            raise BundleError(f"not a whole bundle: it is not valid JSON; {_REBUILD}") from None
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise BundleError("not a bundle; `playbookc build` makes one from a playbook")
        version = content.get("format_version")
        if type(version) is int and version > _FORMAT_VERSION:
            raise BundleError(
                f"the bundle has format version {version}, which is newer than this release "
                f"reads ({_FORMAT_VERSION}); upgrade playbookc, or its runtime"
            )
        digest = content.pop("digest", None)
        try:
            if type(version) is not int or version < 1:
                raise ValueError("it has no format version")
            if digest != _digest(content):
                raise ValueError("its content does not match its digest")
            plan = decode(content)
            verify(plan)
        except UnknownOperationError as error:
            raise BundleError(
                f"the bundle uses the operation {shorten(error.args[0])}, which this release "
                "lacks; upgrade playbookc, or its runtime"
            ) from None
        except (ValueError, RecursionError) as error:
            raise BundleError(f"the bundle is damaged ({error}); {_REBUILD}") from None
        bundle = cls(plan)
        # Keep what was read: encoding again would add newer fields, and so change the digest.
        bundle.__dict__.update(_content=content, digest=digest)
        return bundle

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the bundle's content, as `sha256:HEX`."""
        return _digest(self._content)

    def with_facts(self, facts_of: Callable[[Sql], Facts | None]) -> "Bundle":
        """Return it with the facts that formats 1 to 3 lack. Its bytes and digest stay the same."""
        queries = tuple(
            query._replace(facts=facts_of(query.sql)) if query.sql and not query.facts else query
            for query in self.plan.queries
        )
        bundle = Bundle(self.plan._replace(queries=queries))
        bundle.__dict__.update(_content=self._content, digest=self.digest)
        return bundle

    def to_bytes(self) -> bytes:
        """Return the bundle file: the same bytes on every machine."""
        return _canonical({**self._content, "digest": self.digest}) + b"\n"

    def save(self, path: "StrPath") -> None:
        """Write the bundle file atomically."""
        from playbook_runtime.files import write_atomically

        write_atomically(path, self.to_bytes(), public=True)

    def first_match(
        self,
        rows_by_query: Mapping[str, Sequence[Row]],
        inputs: Mapping[str, Any] | None = None,
        *,
        now: datetime | None = None,
    ) -> str | None:
        """Return the id of the first hard rule that matches already typed rows, or None.

        A query left out has no rows, a column left out is null, and an input has its default.
        """
        evaluate, defaults, reads_clock = self._evaluator
        inputs = defaults if inputs is None else {**defaults, **inputs}
        if reads_clock:
            now = datetime.now(UTC) if now is None else convert(now, "datetime")
        try:
            rule_id: str | None = evaluate(rows_by_query, inputs, now)
        except KeyError:
            rule_id = evaluate(self._with_every_column(rows_by_query), inputs, now)
        return rule_id

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Bundle {self.plan.id}@{self.plan.version}>"

    @cached_property
    @room_to_recurse()
    def _content(self) -> dict[str, Any]:
        from playbook_runtime.bundle.writing import encode

        return {"format": _FORMAT, "format_version": _FORMAT_VERSION, **encode(self.plan)}

    @cached_property
    @room_to_recurse()
    def _evaluator(self) -> tuple["Evaluator", dict[str, Any], bool]:
        from playbook_runtime.expressions.first_match import compile_first_match

        rules = self.plan.rules
        evaluate = compile_first_match([(rule.condition, rule.id) for rule in rules])
        return (
            with_room(evaluate, max((rule.condition.height for rule in rules), default=0)),
            {field.name: convert(field.default, field.type) for field in self.plan.inputs},
            any(node.op == "now" for node in walk(*[rule.condition for rule in rules])),
        )

    def _with_every_column(self, rows: Mapping[str, Sequence[Row]]) -> dict[str, list[Row]]:
        whole: dict[str, list[Row]] = {}
        for query in self.plan.queries:
            folded = [{k.lower(): v for k, v in row.items()} for row in rows.get(query.id, ())]
            names = [column.name for column in query.columns]
            whole[query.id] = [{name: row.get(name.lower()) for name in names} for row in folded]
        return whole


def _canonical(content: dict[str, Any]) -> bytes:
    return json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _digest(content: dict[str, Any]) -> str:
    return "sha256:" + hashlib.sha256(_canonical(content)).hexdigest()
