"""The workbench: a project in the browser, for authors who use no terminal."""
