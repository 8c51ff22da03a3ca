"""Converts between offsets and the editor's positions.

pygls's own conversions also break lines at U+2028 and form feeds, which editors do not.
"""

from dataclasses import dataclass

from lsprotocol import types

from playbook_compiler.source import Place, Source

BOM = "\ufeff"
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Positions:
    """How an editor counts in one file. A Source has no byte-order mark, but a buffer may."""

    encoding: str
    has_bom: bool = False

    def position(self, source: Source, offset: int) -> types.Position:
        """Return the position of an offset."""
        line, column = source.position(offset)
        before = self._lead(line) + source.line(line)[: column - 1]
        codec, size = _UNITS[self.encoding]
        return types.Position(line - 1, len(before.encode(codec, "replace")) // size)

    def range(self, place: Place) -> types.Range:
        """Return the range of a place."""
        source = place.source
        return types.Range(self.position(source, place.start), self.position(source, place.end))

    def offset(self, source: Source, position: types.Position) -> int:
        """Return the offset of a position. One past the end of its line or file is that end."""
        line = position.line + 1
        if line > source.position(len(source.text))[0]:
            return len(source.text)
        codec, size = _UNITS[self.encoding]
        lead = self._lead(line)
        units = (lead + source.line(line)).encode(codec, "replace")[: position.character * size]
        return source.offset(line, len(units.decode(codec, "ignore").removeprefix(lead)) + 1)

    def _lead(self, line: int) -> str:
        return BOM if self.has_bom and line == 1 else ""
