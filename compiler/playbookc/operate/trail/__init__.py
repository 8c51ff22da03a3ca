"""What an operator does with an audit trail: find, review, export, verify, replay and erase."""
