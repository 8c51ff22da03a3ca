"""The grammar of conditions, formulas and catalog references: text to syntax trees, and back."""

from playbook_grammar.errors import ParseError
from playbook_grammar.parser import parse_expression, parse_reference
from playbook_grammar.printer import print_expression

__all__ = ["ParseError", "parse_expression", "parse_reference", "print_expression"]
