"""Opens the database and the model that the settings name, and makes runners with them."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from playbook_runtime import Bundle, Model, Runner, Store, open_sources
from playbook_runtime.adapters.databases.drivers import locate, open_store
from playbook_runtime.adapters.databases.options import Options, is_utc, time_zone_of
from playbook_runtime.errors import EvidenceError, PlaybookError, UnreachableError
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.stores import NoEvidence, TupleStore
from playbookc.engines.opening import inspector_of, open_engine
from playbookc.inputs.periods import Period
from playbookc.project.settings import Settings, is_select, load_settings

if TYPE_CHECKING:
    from playbook_runtime import AuditStore
    from playbook_runtime.adapters.databases.store import SqlStore
    from playbook_runtime.adapters.files.options import ColumnTypes
    from playbookc.engines.engine import Engine


def for_dialect(bundle: Bundle, dialect: str, transpile: bool) -> Bundle:
    """Return a bundle whose SQL may run on `dialect`, translating it only on request."""
    if transpile:
        from playbook_compiler.catalog.transpile import transpile as translate

        return translate(bundle, dialect)
    for query in bundle.plan.queries:
        if query.origin == "database" and query.statement.dialect not in (None, dialect):
            raise PlaybookError(
                f"`{query.id}` is written for {query.statement.dialect}, but the database is "
                f"{dialect}; add --transpile to translate it, and check the result with "
                "`playbookc sql`"
            )
    return bundle


def needs_evidence(*bundles: Bundle) -> bool:
    """Say whether any of these playbooks has a query that a database or a store must serve."""
    return any(query.needs_evidence for bundle in bundles for query in bundle.plan.queries)


def own_histories(plan: Plan) -> list[str]:
    """Return the names of a playbook's histories of its own decisions."""
    return [query.id for query in plan.queries if query.origin == "decisions"]


class Flags(NamedTuple):
    """The options that several commands share. Each overrides a setting."""

    database: str | None = None
    transpile: bool = False
    model: str | None = None
    base_url: str | None = None
    audit: str | None = None
    clock: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Services(ExitStack):
    """The settings near a path, with flags laid over them. What it opens is closed with it."""

    def __init__(
        self, near: Path, flags: Flags | None = None, settings: Settings | None = None
    ) -> None:
        super().__init__()
        self.near = near
        self.flags = flags = flags or Flags()
        self.settings = settings = settings or load_settings(near)
        self.database = flags.database or settings.database
        self.has_evidence = bool(self.database or settings.sources)
        self.clock = flags.clock or settings.clock
        self.period = Period(flags.since, flags.until)
        self.model_name = flags.model or settings.model
        self.audit_location = settings.audit if flags.audit is None else flags.audit

    def use_database(self, location: str) -> None:
        """Take this for the default database, as `--db` would."""
        self.database, self.has_evidence = location, True

    def location(self, or_else: str = "") -> str:
        """Return where the database is, or raise PlaybookError if nothing says."""
        if not self.database:
            raise PlaybookError(f"say where the evidence is: give --db{or_else}")
        return self.database

    def location_of(self, query: Query) -> str:
        """Return where a query's database is, or raise PlaybookError if nothing says."""
        sources = self.settings.sources
        if query.source is None:
            if sources and not self.database:
                raise PlaybookError(f"`{query.id}` names no source; give it one, or give --db")
            return self.location()
        if query.source not in sources:
            raise PlaybookError(
                f"`{query.id}` is served by `{query.source}`, which is not under `[sources]` in "
                "playbookc.toml; add it there, or delete the query's `source` header"
            )
        return sources[query.source]

    def for_database(self, bundle: Bundle) -> Bundle:
        """Return a bundle that can run on its databases, or say why this one cannot."""
        if not needs_evidence(bundle):
            return bundle
        for query in bundle.plan.queries:
            if query.origin == "database" or (query.baseline and query.needs_evidence):
                self.location_of(query)
            if query.baseline and query.origin == "custom":
                raise PlaybookError(
                    f"there is no SQL for `{query.id}`; add it to the catalog, or give its rows "
                    "with --evidence"
                )
        if not self.settings.sources:
            return for_dialect(bundle, locate(self.location()).driver.dialect, self.flags.transpile)
        queries = tuple(self._for_source(bundle, query) for query in bundle.plan.queries)
        return bundle if queries == bundle.plan.queries else _with(bundle, queries)

    def _for_source(self, bundle: Bundle, query: Query) -> Query:
        if query.origin != "database":
            return query
        location = self.location_of(query)
        if "://" not in location and not os.path.exists(location):
            return query  # a file that is missing is a source that is down
        dialect = locate(location).driver.dialect
        return for_dialect(_with(bundle, (query,)), dialect, self.flags.transpile).plan.queries[0]

    def column_types(self) -> "ColumnTypes":
        """Return what schema.sql says of the data, if the database is a folder."""
        locations = filter(None, [self.database, *self.settings.sources.values()])
        if not any(os.path.isdir(re.sub(r"^\w+:///", "", each)) for each in locations):
            return {}
        from playbookc.project.schema_types import types_for_files

        return types_for_files(self.near, self.settings.dialect)

    def vital_queries(self, *bundles: Bundle) -> list[Query]:
        """Return the queries of databases whose failure no `on_failure` provides for."""
        from playbook_runtime.run.failures import is_provided_for

        return [
            query
            for plan in (bundle.plan for bundle in bundles)
            for query in plan.queries
            if query.origin == "database"
            # A model reads every query, whichever rules do too.
            and (not is_provided_for(query, plan) or (self.model_name and plan.unmatched == "ask"))
        ]

    def evidence_for(self, *bundles: Bundle, on_down: Callable[[str], None] | None = None) -> Store:
        """Open the evidence of playbooks from `for_database`. If they need none, nothing is opened.

        With `on_down`, a server that they can all do without may be down. That function is told,
        and each query tries the server again. A wrong path or password of the default database is
        still refused, as `on_failure` would else decide every case for good. A named source that
        cannot be opened counts as down, whatever the cause.
        """
        if not needs_evidence(*bundles):
            return NoEvidence()
        vital = self.vital_queries(*bundles)
        try:
            store = self.evidence()
        except UnreachableError:
            if on_down is None or vital:
                raise
            store = self._sources()
        queries = [x for bundle in bundles for x in bundle.plan.queries if x.origin == "database"]
        optional = {query.source for query in queries if query not in vital}
        for source, error in store.unopened().items():
            if source not in optional:
                continue
            if on_down is None or not (source or isinstance(error, UnreachableError)):
                raise error
            on_down(f"the database is down, so `on_failure` decides until it is back: {error}")
        return store

    def failing_queries(self, evidence: Store, *bundles: Bundle) -> Iterator[str]:
        """Try each query of a database, and describe those that no case would get rows from."""
        from playbook_runtime.adapters.databases.trying import fault_for_any_case, got_no_answer
        from playbookc.project.stale_histories import stale_histories

        if not isinstance(evidence, TupleStore):
            return
        vital = self.vital_queries(*bundles)
        silent: set[str | None] = set()  # to wait for each of their queries would hold up a start
        seconds = self.settings.query_timeout
        for plan in (bundle.plan for bundle in bundles):
            working = []
            for query in plan.queries:
                is_told = query.source in evidence.unopened() and query not in vital
                if query.origin != "database" or query.source in silent or is_told:
                    continue
                if fault := fault_for_any_case(evidence.fetch_tuples, query, seconds):
                    if got_no_answer(fault) or query.source in evidence.unopened():
                        silent.add(query.source)
                    then = "go to a person" if query in vital else "are decided by `on_failure`"
                    yield (
                        f"the query `{query.id}` of `{plan.id}` fails, and until that is mended "
                        f"all cases that need it {then}: {fault}"
                    )
                else:
                    working.append(query)
            yield from stale_histories(evidence.fetch_tuples, plan.id, working, seconds)

    def evidence(self) -> TupleStore:
        """Open the database, or all of them, whatever any playbook needs."""
        if self.settings.sources:
            return self._sources()
        return self.enter_context(self.store(self.location()))

    def _sources(self) -> TupleStore:
        settings = self.settings
        sources = open_sources(
            settings.sources,
            self.database,
            column_types=self.column_types(),
            files=settings.files,
            time_zone=settings.time_zone,
            row_security=settings.row_security,
        )
        return self.enter_context(sources)

    def store(self, location: str) -> "SqlStore":
        """Open one of the databases, with its settings. The caller closes it."""
        return open_store(location, self._options(location))

    def engine(self, location: str, name: str | None = None) -> "Engine":
        """As `store`, for a backtest. `name` is the engine that should read a folder."""
        return open_engine(location, name, self._options(location))

    def _options(self, location: str) -> Options:
        zone, settings = self.zone_of(location), self.settings
        return Options(
            self.column_types(), zone, settings.row_security, settings.files, clock=self.clock
        )

    def role_warnings(self) -> list[str]:
        """Name each server whose role may do more than read tables, or that will not say."""
        warnings = []
        for location in dict.fromkeys([self.database, *self.settings.sources.values()]):
            try:
                if location and "://" in location and not locate(location).driver._is_file:
                    with self.store(location) as store:
                        if rights := inspector_of(store).excess_rights():
                            warnings.append(
                                f"the role of `{store.name}` can {' and '.join(rights)}; connect "
                                "as one that can only read the tables that playbooks need"
                            )
            except EvidenceError as error:
                warnings.append(f"a role's rights could not be checked: {error}")
        return warnings

    def zone_of(self, location: str | None) -> str | None:
        """Return the `time_zone` of one of the databases."""
        named = (name for name, each in self.settings.sources.items() if each == location)
        source = None if location == self.database else next(named, None)
        return time_zone_of(source, self.settings.time_zone)

    def local_zone(self, *bundles: Bundle) -> str | None:
        """Return a `time_zone` other than UTC in which these playbooks' SQL runs, if any."""
        queries = (x for each in bundles for x in each.plan.queries if x.origin == "database")
        zones = (time_zone_of(query.source, self.settings.time_zone) for query in queries)
        return next((zone for zone in zones if zone and not is_utc(zone)), None)

    def cases_file(self, cases: str) -> Path:
        """Return a file of cases. The rows of a SELECT are saved in one until this is closed."""
        if not is_select(cases):
            return Path(cases)
        from playbookc.inputs.selected import save_cases

        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="playbook-"))
        with self.store(self.location()) as store:
            return Path(save_cases(store, cases, os.path.join(folder, "selected.jsonl")))

    def audit(self) -> "AuditStore | None":
        """Open the audit store, if one is named, creating it if need be."""
        from playbook_runtime import open_audit

        location = self.audit_location
        return None if location is None else self.enter_context(open_audit(location))

    def model(self) -> Model | None:
        """Open the model, if one is named."""
        from playbook_runtime import open_model

        settings, base_url = self.settings, self.flags.base_url
        if self.flags.model is None and settings.model is None:
            if base_url is not None:
                raise PlaybookError("--base-url needs --model, like `--model openai:NAME`")
            return None
        # A URL in the settings belongs to the provider there, and must not get another's key.
        named = self.model_name
        if base_url is None and _provider(named) == _provider(settings.model or named):
            base_url = settings.base_url
        model = open_model(
            named or "",
            base_url=base_url,
            max_tokens=settings.max_tokens,
            token_limit_field=settings.token_limit_field,
            structured_output=settings.structured_output,
            temperature=settings.temperature,
            effort=settings.effort,
        )
        return self.enter_context(model)

    def runner(
        self, bundle: Bundle, evidence: Store, model: Model | None, **options: Any
    ) -> Runner:
        """Make a runner with the limits in the settings."""
        settings = self.settings
        evidence.preload(bundle.plan.queries)
        return Runner(
            bundle,
            evidence,
            model,
            query_timeout=settings.query_timeout,
            max_rows=settings.max_rows,
            model_timeout=settings.model_timeout,
            evidence_budget=settings.evidence_budget,
            second_look=settings.second_look,
            **options,
        )


def require_audit(plan: Plan, has_audit: bool, given: Collection[str] = ()) -> None:
    """Refuse a playbook whose earlier decisions are neither in a store nor `given` by name."""
    names = own_histories(plan)
    absent = [name for name in names if name not in given]
    if absent and absent != names:
        raise PlaybookError(f"the evidence has some earlier decisions, so give `{absent[0]}` too")
    if absent and not has_audit:
        raise PlaybookError(
            f"the history `{absent[0]}` of `{plan.id}` reads earlier decisions, which needs an "
            'audit store; start with `--audit audit.db`, or with `audit = "audit.db"` in '
            "playbookc.toml"
        )


def _with(bundle: Bundle, queries: tuple[Query, ...]) -> Bundle:
    return Bundle(bundle.plan._replace(queries=queries))


def _provider(spec: str | None) -> str:
    return (spec or "").partition(":")[0]
