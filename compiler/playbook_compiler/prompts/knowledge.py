"""Reads policy notes and precedents. Knowledge is only background, so every fault is a warning."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence
from playbook_compiler.documents.validation import BROKEN, Validated
from playbook_compiler.playbook import Playbook
from playbook_compiler.project import Project
from playbook_compiler.source import Files, Place, Source
from playbook_runtime.errors import shorten
from playbook_runtime.files import decode
from playbook_runtime.plan import Knowledge, Note

_MAX_BYTES = 8 * 2**20
_CLAIM_LENGTH = 220
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_INDEX_HEADING = re.compile(r"#### (\S+) \[([^\]·]*)(?:·[^\]]*)?\]")
_CODE = "unusable-knowledge"


def load_knowledge(document: Validated[Playbook], project: Project, report: Report) -> Knowledge:
    """Return the notes at the playbook's `knowledge.paths`, or else in the nearest `knowledge/`."""
    settings = document.value.knowledge
    notes: dict[str, Note] = {}
    bytes_left = _MAX_BYTES
    for home, path in _files(document, project, report):
        nowhere = Place(Source(path, ""))
        try:
            if not path.resolve().is_relative_to(home.resolve()):
                raise ValueError("it links to a file outside its folder")
            if path.stat().st_size > bytes_left:
                raise ValueError("it would pass the limit of 8 MiB of knowledge")
            text = decode(data := path.read_bytes())
        except (OSError, ValueError, RuntimeError) as error:
            reason = (getattr(error, "strerror", None) or "").lower() or error
            report.add(_CODE, nowhere, f"this file is left out: {reason}")
            continue
        bytes_left -= len(data)
        source = Source(path, re.sub(r"\r\n?", "\n", text))
        for note in _read(source, path.relative_to(home).as_posix(), report):
            # An index may list a note that is also here in full.
            first = notes.get(note.slug)
            if first is not None and first.body and note.body:
                message = f"{first.path} has the slug {shorten(note.slug)} too, so this is left out"
                report.add(_CODE, nowhere, message, "give one of them another `slug`")
            elif note.type not in settings.ignore_types and (first is None or note.body):
                notes[note.slug] = note
    return Knowledge(tuple(notes[slug] for slug in sorted(notes)), tuple(settings.common_words))


def _files(
    document: Validated[Playbook], project: Project, report: Report
) -> Iterator[tuple[Path, Path]]:
    """Yield each file, after the folder that it must stay inside."""
    named = document.value.knowledge.paths
    nearest = project.nearest("knowledge")
    roots = [nearest] if nearest and named is None else []
    for index, name in enumerate(named or ()):
        path = None if name == BROKEN else project.resolve(name)
        if path is not None and os.path.exists(path):
            roots.append(path)
        elif name != BROKEN:
            place = document.root.at("knowledge", "paths", index).place
            message = f"there is no {shorten(name)} in this project, so it adds no knowledge"
            report.add(_CODE, place, message, "a path is relative to the playbook")
    for root in roots:
        if root.is_dir():
            found = Files().under(root, ".md")
            yield from ((root, path) for path in found if path.name.lower() != "readme.md")
        else:
            yield root.parent, root


def _read(source: Source, name: str, report: Report) -> Iterator[Note]:
    front = _FRONT_MATTER.match(source.text)
    body = source.text[front.end() if front else 0 :].strip()
    fields: Node = Mapping(source, 0, 0)
    if front and front[1].strip():
        faults = Report()
        parsed = read_document(Source(source.path, source.text[: front.end(1)]), faults)
        if faults.has_errors or not isinstance(parsed, Mapping):
            place = faults.sorted()[0].place if faults.has_errors else Place(source, 0, 3)
            message = "this note is left out, because its front matter is not keys with values"
            report.add(_CODE, place, message, "put a value that holds `: ` or `#` in double quotes")
            return
        fields = parsed
    if _text(fields, "schema").startswith("dense-catalog-v2"):
        yield from _read_index(body)
        return
    paragraphs = [each for each in re.sub(r"(?m)^#+ .*", "", body).split("\n\n") if each.strip()]
    stated = _text(fields, "claim", "core_claim", "summary", "description", "title")
    listed = fields.child("tags")
    if isinstance(listed, Sequence):
        tags = [item.text for item in listed.items if isinstance(item, Scalar)]
    else:
        tags = _text(fields, "tags").split(",")
    yield Note(
        slug=_text(fields, "slug") or source.path.stem,
        type=_text(fields, "type") or "policy",
        claim=_claim(stated or next(iter(paragraphs), "")),
        tags=tuple(filter(None, (tag.strip(" #") for tag in tags))),
        body=body,
        path=name,
    )


def _read_index(body: str) -> Iterator[Note]:
    """Read the four-line blocks of a dense-catalog-v2 index: heading, claim, links and path."""
    for block in re.split(r"\n(?=#### )", body):
        heading, *lines = [line.strip() for line in block.split("\n\n")[0].split("\n")]
        if not (found := _INDEX_HEADING.match(heading)):
            continue
        slug, kind = found[1], found[2].strip()
        claim, links, *_ = [*(line for line in lines if not line.startswith("path:")), "", ""]
        path = next((x[5:].strip() for x in lines if x.startswith("path:")), f"{kind}/{slug}.md")
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            continue
        tags = [
            tag
            for part in links.split(" · ")
            if part[:1] == "#"
            for tag in re.findall(r"#(\S+)", part)
        ]
        yield Note(
            slug, kind, "" if claim == "(no claim)" else _claim(claim), tuple(tags), path=path
        )


def _text(fields: Node, *keys: str) -> str:
    values = (fields.child(key) for key in keys)
    return next((v.text.strip() for v in values if isinstance(v, Scalar) and v.data()), "")


def _claim(text: str) -> str:
    line = "".join(each for each in " ".join(text.split()) if each.isprintable())
    return line if len(line) <= _CLAIM_LENGTH else line[: _CLAIM_LENGTH - 1] + "…"
