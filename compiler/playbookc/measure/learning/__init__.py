"""Finds and tunes rules on labelled cases. docs/finding-rules.md gives the method."""
