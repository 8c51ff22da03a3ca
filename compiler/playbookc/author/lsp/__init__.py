"""The language server. `server` wires the protocol to a module for each feature."""
