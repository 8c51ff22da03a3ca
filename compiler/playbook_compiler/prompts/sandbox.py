"""Renders a template that cannot reach Python, read files or run away."""

import traceback
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MAX_CHARACTERS = 2**20
_MAX_LOOP_DEPTH = 2
_FILTERS = (
    "capitalize", "count", "d", "default", "first", "join", "last", "length", "list", "lower",
    "map", "reject", "rejectattr", "reverse", "select", "selectattr", "sort", "string", "title",
    "tojson", "trim", "unique", "upper",
)  # fmt: skip
_METHODS = {"items", "keys", "values", "get", "strip", "lower", "upper", "split", "startswith"}
_REFUSED = (
    nodes.Macro,
    nodes.CallBlock,
    nodes.Include,
    nodes.Import,
    nodes.FromImport,
    nodes.Extends,
)


class TemplateError(Exception):
    """A template cannot be rendered."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        small = all(isinstance(x, int | float) and abs(x) < 1e9 for x in (left, right))
        if operator == "**" or not small:
            raise SecurityError(f"`{operator}` cannot be used here")
        return super().call_binop(context, operator, left, right)

    def is_safe_callable(self, obj: Any) -> bool:
        return getattr(obj, "__name__", None) in _METHODS


def render(template: str, variables: dict[str, Any]) -> str:
    """Return the rendered text, or raise TemplateError. An unknown variable is an error."""
    try:
        pieces, size = [], 0
        for piece in _compile(template).generate(variables):
            pieces.append(piece)
            if (size := size + len(piece)) > _MAX_CHARACTERS:
                raise TemplateError("it renders more than the limit of 1 MiB", 1)
    except TemplateError:
        raise
    except TemplateSyntaxError as error:
        raise TemplateError(str(error.message), error.lineno) from None
    except Exception as error:  # a template can raise whatever its expressions do
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno or 1 for frame in frames if frame.filename == "<template>"]
        raise TemplateError(str(error) or type(error).__name__, lines[-1] if lines else 1) from None
    return "".join(pieces).strip()


@lru_cache(maxsize=16)
def _compile(template: str) -> Template:
    sandbox = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    sandbox.globals.clear()
    # Filters that pad or pick at random would break the size limit or the bundle's digest.
    sandbox.filters = {name: sandbox.filters[name] for name in _FILTERS}
    tree = sandbox.parse(template)
    _refuse_runaways(tree, 0)
    return sandbox.from_string(tree)


def _refuse_runaways(node: nodes.Node, loops: int) -> None:
    loops += isinstance(node, nodes.For)
    if isinstance(node, _REFUSED) or getattr(node, "recursive", False) or loops > _MAX_LOOP_DEPTH:
        raise TemplateError("macros, other templates and loops three deep are refused", node.lineno)
    if isinstance(node, nodes.Assign | nodes.AssignBlock | nodes.With):
        raise TemplateError("`set` and `with` are refused; use the variables directly", node.lineno)
    for child in node.iter_child_nodes():
        _refuse_runaways(child, loops)
