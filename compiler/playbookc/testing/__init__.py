"""Checks and runs `*.tests.yaml`.

file -> TestFile -> Suite (typed against its playbook) -> an Outcome a test -> Session
"""

from playbookc.testing.discovery import TESTS_ENDINGS, is_test_file
from playbookc.testing.loading import check_test_file
from playbookc.testing.session import fired_rules

__all__ = ["TESTS_ENDINGS", "check_test_file", "fired_rules", "is_test_file"]
