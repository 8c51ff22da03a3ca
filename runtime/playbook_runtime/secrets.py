"""Keeping passwords out of messages."""

import re

_HIDDEN = "***"
# People paste passwords unescaped, so each pattern hides too much rather than too little.
_SETTING = re.compile(r"((?:password|passwd|pwd)\s*=\s*).*", re.IGNORECASE | re.DOTALL)
_USER_INFO = re.compile(r"((?::/+|^(?![^:]*:/))[^:/\s]*:).*@", re.DOTALL)
_NOT_A_PORT = re.compile(r"(://[^:/@\s\[]*:)(?![0-9]+(?:[/?,\s`'\")]|$))[^@]+\Z")


def redact(text_or_url: str) -> str:
    """Hide the password of a URL or connection string, even a malformed one, alone or in text."""
    text = text_or_url
    spans = [
        (found.end(1), found.end() - kept)
        for pattern, kept in ((_SETTING, 0), (_USER_INFO, 1), (_NOT_A_PORT, 0))
        if (found := pattern.search(text))
    ]
    shown, position = "", 0
    for start, end in sorted(spans):
        if start > position:
            shown += text[position:start] + _HIDDEN
        position = max(position, end)
    return shown + text[position:]
