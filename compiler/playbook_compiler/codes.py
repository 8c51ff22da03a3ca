"""Every diagnostic code, with its severity. A code keeps its meaning from release to release."""

from typing import Literal

Severity = Literal["error", "warning", "note"]

_ERRORS = """
    unreadable-file yaml-syntax duplicate-key unknown-field missing-field invalid-value
    invalid-version floating-version duplicate-id unknown-label query-not-allowed unknown-query
    unknown-version syntax unknown-column unknown-input unknown-name unknown-function
    type-mismatch ambiguous-row invalid-regex definition-cycle weights-sum formula-range
    formula-inflates catalog-header sql-syntax sql-not-read-only unbound-parameter version-reused
    limit-exceeded invalid-template guarantee-broken guarantee-undecided missing-time
    database-drift quoted-parameter not-in-null unreadable-list window-too-wide
"""
_WARNINGS = """
    bare-word no-catalog query-not-in-catalog rule-needs-optional-query unchecked-column
    budget-too-small unenforced-quality unusable-knowledge unused-ignore
    rule-never-fires rule-always-fires rule-shadowed guarantee-vacuous ignored-header unknown-value
    misread-escape suspicious-pattern pattern-as-text letter-case wrapped-text ascii-pattern
    count-past-limit typed-parameter quoted-json misread-value misread-logic sql-pitfall
    rule-expired unreadable-table unknown-table unchecked-sql actions-never-given
    missing-index
"""
_NOTES = "prose-condition doubtful-history search-cut-short"

SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(_ERRORS.split(), "error"),
    **dict.fromkeys(_WARNINGS.split(), "warning"),
    **dict.fromkeys(_NOTES.split(), "note"),
}
