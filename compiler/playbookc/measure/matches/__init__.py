"""Keeps cases loaded, and finds those that each rule matches as a playbook is edited."""
