"""Self-contained HTML pages. Each is a pure function of what `--format json` prints."""
