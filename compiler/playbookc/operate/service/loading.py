"""Finds the playbooks to serve, and the one that each queue names."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.diagnostics import listed
from playbook_compiler.project import PLAYBOOK_ENDINGS
from playbook_runtime import Bundle
from playbook_runtime.adapters.queues import Failure
from playbook_runtime.errors import PlaybookError, closest, shorten, visible
from playbook_runtime.recursion import room_to_recurse
from playbookc.project.services import Flags, Services
from playbookc.project.settings import Settings, SettingsError, settings_file
from playbookc.project.tokens import TokenSettings, sound_tokens
from playbookc.project.workspace import find_files, load_playbook

_ENDINGS = (*PLAYBOOK_ENDINGS, ".bundle.json")


class LivePlaybooks(NamedTuple):
    """The playbooks, and the id of each queue's playbook."""

    bundles: list[Bundle]
    queues: dict[str, str]


class Options(NamedTuple):
    """What the command line and the environment said. A reload does not change it."""

    paths: tuple[Path, ...]
    candidates: tuple[Path, ...]
    flags: Flags
    timeout: float
    max_concurrent: int
    shared_token: str | None


class Configuration(NamedTuple):
    """What was read from disk. `live` is None after a `problem`, and so may `settings` be."""

    settings: Settings | None
    tokens: Mapping[str, TokenSettings]  # these apply even after a problem
    live: LivePlaybooks | None
    candidates: list[Bundle]
    problem: str = ""
    had_tokens: bool = False  # removing the last token must not open the service to everyone


def read_at_start(
    options: Options, services: Services, warn: Callable[[str], None]
) -> Configuration:
    """Read the playbooks for the first time. Any fault is raised."""
    live = _compile_live(options, services, warn)
    candidates = _compile_candidates(options, services, live, warn)
    return Configuration(services.settings, services.settings.tokens, live, candidates)


@room_to_recurse()
def read_again(options: Options, warn: Callable[[str], None]) -> Configuration:
    """Read the settings and the playbooks for a reload. No fault is raised."""
    settings = None
    try:
        services = Services(options.paths[0], options.flags)
        settings = services.settings
        live = _compile_live(options, services, warn)
    except Exception as error:
        tokens = settings.tokens if settings else sound_tokens(settings_file(options.paths[0]))
        if settings is None:
            names = listed(tokens) if tokens else "none"
            warn(f"the settings have a fault; of their tokens, these still work: {names}")
        return Configuration(settings, tokens, None, [], describe_fault(error))
    try:
        candidates = _compile_candidates(options, services, live, warn)
    except Exception as error:  # a candidate must not hold up a live change
        candidates = []
        warn(f"nothing is in shadow now: {describe_fault(error)}")
    digests = {bundle.digest for bundle in live.bundles}
    for promoted in (each for each in candidates if each.digest in digests):
        warn(f"the candidate for `{promoted.plan.id}` is live now, so it is not in shadow")
    in_shadow = [each for each in candidates if each.digest not in digests]
    return Configuration(settings, settings.tokens, live, in_shadow)


def describe_fault(error: Exception) -> str:
    """Return why something could not be loaded, as one line for the log."""
    if diagnostics := getattr(error, "diagnostics", None):
        return visible("; ".join(str(each) for each in diagnostics if each.severity == "error"))
    return Failure.of(error).message


def _compile_live(
    options: Options, services: Services, warn: Callable[[str], None]
) -> LivePlaybooks:
    """Return the playbooks to serve, fit to run on their databases."""
    live = load_live(options.paths, services.settings.queues, warn, options.candidates)
    bundles = [services.for_database(bundle) for bundle in live.bundles]
    return live._replace(bundles=bundles)


def load_live(
    paths: Sequence[Path],
    queues: Mapping[str, str],
    warn: Callable[[str], None],
    candidates: Sequence[Path] = (),
) -> LivePlaybooks:
    """Load the playbooks at `paths`, and those that `queues` names by path.

    A candidate that lies within a folder that is served is not live.
    """
    found: dict[str, tuple[Bundle, Path]] = {}

    def add(file: Path) -> str:
        bundle = load_playbook(file, warn)
        first, first_file = found.setdefault(bundle.plan.id, (bundle, file))
        if first.digest != bundle.digest:
            raise PlaybookError(
                f"{first_file} and {file} are both `{bundle.plan.id}`, but differ; "
                "serve one of them, or build again"
            )
        return bundle.plan.id

    settings, passed_over = settings_file(paths[0]), dict[Path, Path]()
    named = {path.resolve() for path in paths}
    apart = {path.resolve() for path in candidates} - named
    for file in find_files(paths, _ENDINGS):
        whole = file.resolve()
        nearest = next((x for x in (whole, *whole.parents) if x in named or x in apart), None)
        if nearest not in apart:
            add(file)
            own = settings_file(file)
            if own and not (settings and own.samefile(settings)):
                passed_over.setdefault(own, file)
    for own, file in passed_over.items():
        warn(
            f"{file} is served with the settings of {paths[0]}, and not with {own}; "
            "to use those, serve it by itself"
        )
    home = settings.parent if settings else Path()
    ids = dict(queues)
    for queue, target in queues.items():
        if "/" in target or target.lower().endswith((".yaml", ".yml", ".json")):
            if not (home / target).exists():
                raise SettingsError(
                    f"{settings}: the queue {shorten(queue)} names {home / target}, "
                    "which does not exist"
                )
            ids[queue] = add(home / target)
    if not found:
        raise PlaybookError(
            f"no playbooks in {', '.join(map(str, paths))}; "
            "their names end in `.playbook.yaml` or `.bundle.json`"
        )
    in_project = cache(lambda: _ids_in(home))
    for queue, target in ids.items():
        if target in found:
            continue
        subject = f"the queue {shorten(queue)} names {shorten(target)}"
        if target not in in_project():
            near = closest(target, found)
            help = f"did you mean `{near}`?" if near else f"use {listed(found, 'or')}"
            raise SettingsError(f"{settings}: {subject}, which is no playbook; {help}")
        warn(f"{subject}, which is outside the paths given, so that queue is not served")
    bundles = [bundle for bundle, _ in found.values()]
    return LivePlaybooks(
        bundles, {queue: target for queue, target in ids.items() if target in found}
    )


def _compile_candidates(
    options: Options, services: Services, live: LivePlaybooks, warn: Callable[[str], None]
) -> list[Bundle]:
    """Load the playbooks for `--shadow`. Each stands beside the live one that has its id."""
    found: dict[str, Bundle] = {}
    paths, served = options.candidates, [bundle.plan.id for bundle in live.bundles]
    for file in find_files(paths, _ENDINGS):
        bundle = load_playbook(file, warn)
        if (name := bundle.plan.id) not in served:
            raise PlaybookError(
                f"{file}: the candidate is `{name}`, so it would get no case; give it the "
                f"`use_case_id` of the playbook that it may replace: {listed(served, 'or')}"
            )
        if found.setdefault(name, bundle).digest != bundle.digest:
            raise PlaybookError(f"{file}: `{name}` has two candidates; shadow one at a time")
    if paths and not found:
        raise PlaybookError(f"no playbooks in {', '.join(map(str, paths))}, for --shadow")
    return list(map(services.for_database, found.values()))


def _ids_in(folder: Path) -> set[str]:
    ids = set()
    for file in find_files([folder], _ENDINGS):
        with suppress(PlaybookError):
            ids.add(load_playbook(file, lambda _: None).plan.id)
    return ids
