"""Patterns: RE2's syntax and linear time, with classes and anchors that know Unicode."""

from playbook_runtime.patterns.matching import matcher
from playbook_runtime.patterns.plain import plain_matcher

__all__ = ["matcher", "plain_matcher"]
