"""Where an author goes to mend a playbook that has errors."""

from playbookc.author.workbench.faults import file_of
from playbookc.author.workbench.tab import Tab
from playbookc.project.rule_entries import RULE, TAG, entries_of


def address_of_error(tab: Tab) -> str:
    """Return the address of the rule or tag that has the first error, or else of its line."""
    analysis = tab.analysis
    error = next((each for each in analysis.diagnostics if each.severity == "error"), None)
    if error is None or not (path := file_of(error)).is_relative_to(tab.bench.root):
        return tab.address("rules")
    if path == tab.path and analysis.document:
        root = analysis.document.root
        for entry in entries_of(root, RULE) + entries_of(root, TAG):
            if entry.id and entry.node.start <= error.place.start <= entry.node.end:
                return tab.address("rules", **{entry.kind.noun: entry.id})
    return tab.address("files", file=tab.bench.files.name(path), line=str(error.line))
