"""Checks and runs `*.tests.yaml`.

file -> TestFile -> Suite (typed against its playbook) -> an TestResult a test -> Summary
"""
