"""What an operator does with an audit trail: find, review, export, watch and erase."""
