"""The workbench: a project in the browser, for authors who use no terminal.

Its widgets and CodeMirror are NiceGUI's, so there is no build step.
"""
