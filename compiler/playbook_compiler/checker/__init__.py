"""The checker: cross-references, types and row binding. Its output is a typed Plan."""
