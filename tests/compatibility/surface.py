"""Compares what the product offers now with what its manual has shown, in surface.yaml.

Only public names, the command and HTTP are used here, so no change inside the product is a reason
to edit these tests or that file.
"""

import inspect
from functools import cache
from pathlib import Path

import yaml

PROJECT = Path(__file__).parent.parent / "fixtures" / "operations-v1"
BUNDLE, SOURCE = "operations.bundle.json", "operations.playbook.yaml"

# The keys of these objects come from the playbook or the case, and not from the product.
_DATA = {"evidence", "files", "input", "inputs", "row", "schema", "values"}
_KINDS = {bool: "boolean", int: "number", float: "number", str: "text", type(None): None}


@cache
def released():
    return yaml.safe_load(Path(__file__).with_name("surface.yaml").read_text(encoding="utf-8"))


def assert_kept(section, name, found):
    assert list(losses(released()[section][name], found, name)) == []


def losses(old, new, path):
    """Yield each way in which `new` is less than `old`. The top of surface.yaml has the rules."""
    if path.endswith("()"):
        yield from (f"{path}: {each}" for each in _call_losses(old, new))
    elif path.endswith(".!required"):
        yield from (f"{path}: {each} is newly required" for each in new if each not in old)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from losses(value, new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list):
        for item in old:
            if isinstance(item, dict | list) and new:
                yield from losses(item, new[0], f"{path}[]")
            elif item not in new:
                yield f"{path}: {item} is gone"
    elif old is not None and old != new:
        yield f"{path} was {old!r}, but is {new!r}"


def _call_losses(old, new):
    old, new = (inspect.signature(eval(f"lambda {each}: 0")).parameters for each in (old, new))
    for position, (name, was) in enumerate(old.items()):
        if (now := new.get(name)) is None:
            yield f"{name} is gone"
        elif now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            yield f"{name} is now {now.kind.description}"
        elif was.kind != was.KEYWORD_ONLY and list(new).index(name) != position:
            yield f"{name} has moved"
        elif was.default is not was.empty and now.default != was.default:
            yield f"{name} has lost the default {was.default!r}"
    for name, now in new.items():
        variadic = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if name not in old and now.default is now.empty and not variadic:
            yield f"{name} is newly required"


def shape(value):
    """JSON data with each leaf replaced by its kind, and each list by the union of its items."""
    if isinstance(value, dict):
        return {key: _shape_under(key, item) for key, item in value.items()}
    if isinstance(value, list):
        merged = None
        for item in value:
            merged = _union(merged, shape(item))
        return [] if merged is None else [merged]
    return _KINDS[type(value)]


def _shape_under(key, value):
    if key in _DATA and isinstance(value, dict):
        return "object"
    if key == "warnings" and isinstance(value, list):  # they may come and go
        return []
    return shape(value)


def _union(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _union(one.get(key), other.get(key)) for key in one | other}
    if one and other and isinstance(one, list) and isinstance(other, list):
        return [_union(one[0], other[0])]
    return other if other is not None and one in (None, []) else one
