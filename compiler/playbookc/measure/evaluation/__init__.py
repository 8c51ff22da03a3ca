"""Measures a whole playbook, model included, against a golden set of labelled cases."""
