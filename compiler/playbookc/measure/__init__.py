"""For those who ask how well a playbook does: backtests, learning and evaluation."""
