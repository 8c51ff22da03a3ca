"""For those who write playbooks: the editor, new projects and tests."""
