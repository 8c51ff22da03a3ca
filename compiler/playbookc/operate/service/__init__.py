"""The HTTP service. Only `address` and `loading` may be imported without the `serve` extra."""
