"""YAML and JSON documents, with a position for every key and value."""
