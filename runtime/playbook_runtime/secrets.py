"""Keeping passwords out of messages, and out of the programs that we start."""

import re
from collections.abc import Mapping

_HIDDEN = "***"
# People paste passwords unescaped, so each pattern hides too much rather than too little.
_SETTING = re.compile(r"((?:password|passwd|pwd)\s*=\s*).*", re.IGNORECASE | re.DOTALL)
_USER_INFO = re.compile(r"((?::/+|^(?![^:]*:/))[^:/\s]*:).*@", re.DOTALL)
_NOT_A_PORT = re.compile(r"(://[^:/@\s\[]*:)(?![0-9]+(?:[/?,\s`'\")]|$))[^@]+\Z")
# The variables from which we, or a driver on our behalf, read a secret or the way to one.
_SECRET_VARIABLE = re.compile(
    r"PLAYBOOKC_.*|(?:AZURE_)?OPENAI_API_KEY|ANTHROPIC_API_KEY|OTEL_EXPORTER_OTLP_.*"
    r"|PG[A-Z]+|MYSQL_.*|CLICKHOUSE_.*|SNOWFLAKE_.*|PRIVATE_KEY_PASSPHRASE|SPARK_REMOTE",
    re.IGNORECASE,
)
# Such as the variable that was given to `--db`. A web proxy's URL is left, as a program needs it.
_DATABASE_LOGIN = re.compile(
    r"\s*(?!https?:|socks)[\w+:]+://(?:[^/:]*:.*@|.*(?:pass|pwd|token|secret|key)\w*=)"
    r"|(?:.*\s)?password\s*=",  # PostgreSQL's other form: `host=db password=...`
    re.IGNORECASE | re.DOTALL,
)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Return an environment with none of our keys, tokens or ways into a database."""
    return {
        name: value
        for name, value in environment.items()
        if not (_SECRET_VARIABLE.fullmatch(name) or _DATABASE_LOGIN.match(value))
    }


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
