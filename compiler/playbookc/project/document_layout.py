"""Where each part of a YAML or JSON text is written, which the compiler's own nodes do not say.

Here an alias is only its `*name`, a merged key is absent, and a value ends at its last character.
"""

import re
from dataclasses import dataclass, field

from playbook_compiler.documents.events import Event, json_events, yaml_events
from playbook_compiler.source import Source

_GAP = re.compile(r"(?:\s+|#[^\r\n]*)*")
_ANCHOR = re.compile(r"&[\w-]+")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(slots=True, eq=False)
class Written:
    """A value, without its anchor. `style` is the bracket, quote, `|` or `>` that opens it."""

    kind: str
    start: int
    end: int
    style: str = ""
    text: str = ""
    entries: list["Entry"] = field(default_factory=list)

    @property
    def is_flow(self) -> bool:
        return self.style in ("[", "{")

    @property
    def is_block_text(self) -> bool:
        return self.style in ("|", ">")

    def entry(self, step: str | int) -> "Entry | None":
        """Return what is written here for a key or an index."""
        return next((each for each in self.entries if each.step == step), None)


@dataclass(slots=True, eq=False)
class Entry:
    """A key or an item. It starts at the key or the dash, and `mark` is just past `:` or `-`."""

    step: str | int
    start: int
    mark: int
    value: Written

    @property
    def end(self) -> int:
        return max(self.mark, self.value.end)


class Layout:
    """A text that is known to parse. `root` is None if it holds only comments."""

    def __init__(self, source: Source) -> None:
        self.text = source.text
        self.newline = newline_of(self.text)
        is_json = source.path.suffix.lower() == ".json"
        self.root: Written | None = None
        self.last: Written | None = None  # the value that starts last
        unclosed: list[tuple[Written, list[tuple[int, Written]]]] = []
        for event in (json_events if is_json else yaml_events)(self.text):
            if event.kind == "end":
                self._close(*unclosed.pop(), event)
                continue
            self.last = written = self._open(event)
            if unclosed:
                unclosed[-1][1].append((event.start, written))
            elif written.kind != "scalar" or written.text:
                self.root = written
            if event.kind in ("mapping", "sequence"):
                unclosed.append((written, []))
        # A YAML file that someone wrote as JSON stays JSON.
        self.is_json = is_json or bool(re.match(r'\s*\{\s*"', self.text))

    def line_start(self, at: int) -> int:
        """Return where the line that holds this offset starts."""
        start = self.text.rfind("\n", 0, at) + 1
        return max(start, self.text.rfind("\r", start, at) + 1)

    def line_end(self, at: int) -> int:
        """Return where that line ends, before its line break."""
        return self._past(_REST_OF_LINE, at)

    def next_line(self, at: int) -> int:
        """Return where the line after it starts."""
        return self._past(_LINE_END, self.line_end(at))

    def column(self, at: int) -> int:
        """Return how many characters come before this offset on its line."""
        return at - self.line_start(at)

    def begins_line(self, at: int) -> bool:
        """Tell whether only white space comes before this offset on its line."""
        return not self.text[self.line_start(at) : at].strip()

    def next_token(self, at: int) -> int:
        """Skip white space and comments."""
        return self._past(_GAP, at)

    def comments_above(self, entry: Entry) -> int:
        """Return where an entry's lines start, with the comments right above that line up."""
        start, column = self.line_start(entry.start), self.column(entry.start)
        while start and self.begins_line(entry.start):
            above = self.line_start(start - len(self.newline))
            if not self.text.startswith(" " * column + "#", above):
                break
            start = above
        return start

    def comments_below(self, entry: Entry) -> int:
        """Return where an entry's last line ends, with the comments below that are further in."""
        end, further_in = self.line_end(entry.end), self.column(entry.start) + 1
        comment = re.compile(rf"(?:\r\n?|\n) {{{further_in},}}#[^\r\n]*")
        while found := comment.match(self.text, end):
            end = found.end()
        return end

    def _past(self, pattern: re.Pattern[str], at: int) -> int:
        found = pattern.match(self.text, at)
        return found.end() if found else at

    def _open(self, event: Event) -> Written:
        start, end, style = event.start, event.end, event.style
        if event.anchor and event.kind != "alias":
            start = min(self.next_token(self._past(_ANCHOR, start)), end)
        if event.kind in ("mapping", "sequence"):
            style = self.text[start] if end > start and self.text[start] in "[{" else ""
        elif style in ("|", ">"):  # it is given with the blank lines that follow it
            raw = self.text[start:end]
            keeps_them = re.match(r".\d?\+", raw)
            kept = raw.rstrip(" ").removesuffix(self.newline) if keeps_them else raw.rstrip()
            end = self.line_end(start + len(kept))
        return Written(event.kind, start, end, style, event.text)

    def _close(self, holder: Written, inside: list[tuple[int, Written]], end: Event) -> None:
        if holder.kind == "mapping":
            for (start, key), (_, value) in zip(inside[::2], inside[1::2], strict=True):
                holder.entries.append(Entry(key.text, start, self.next_token(key.end) + 1, value))
        elif holder.is_flow:
            holder.entries = [Entry(n, start, start, x) for n, (start, x) in enumerate(inside)]
        else:
            for position, (_, value) in enumerate(inside):
                dash = self.next_token(holder.entries[-1].end if position else holder.start)
                holder.entries.append(Entry(position, dash, dash + 1, value))
        holder.end = end.end if holder.is_flow else holder.entries[-1].end


def newline_of(text: str) -> str:
    """Return the line break that a text uses."""
    found = _LINE_END.search(text)
    return found[0] if found else "\n"
