"""The error that parsing raises."""

from playbook_grammar.nodes import Span


class ParseError(Exception):
    """Text that is not an expression, or is past a limit.

    `replacement` mends the text at `span`. It is `certain` if the author can have meant no other.
    """

    def __init__(
        self,
        message: str,
        span: tuple[int, int],
        help: str | None = None,
        replacement: str | None = None,
        *,
        certain: bool = False,
        code: str = "syntax",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.span = Span(*span)
        self.help = help
        self.replacement = replacement
        self.certain = certain
        self.code = code
