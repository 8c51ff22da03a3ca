"""Typed expressions, and the two ways to evaluate them: compiled, and by a plain interpreter."""
