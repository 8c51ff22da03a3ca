"""One module for each screen. Its `show` draws it into a tab."""
