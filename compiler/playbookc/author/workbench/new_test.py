"""The dialog that keeps a case as a test."""

from functools import partial

from nicegui import ui

from playbook_runtime.errors import PlaybookError
from playbookc.actions.one_case import Answer
from playbookc.actions.tests import keep_case
from playbookc.author.testing.editing import with_new_test
from playbookc.author.testing.keeping import NewTest
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    dialog,
    notice,
    progress,
    say,
    watch,
)


def keep_as_test(tab: Tab, answer: Answer) -> None:
    """Ask for a name and a label, and add the case to the playbook's tests."""
    job: Job[NewTest] = tab.bench.job("new test", tab.path)
    request, decided, hidden = object(), answer.result["label"], answer.recording.hidden
    labels = [each.id for each in tab.analysis.bundle().plan.labels]

    def add() -> None:
        problem.clear()
        typed = (name.value or "").strip()
        name.error = None if typed else "Give the test a name"
        if not (name.error or (job.is_running and job.wanted is request)):
            work = partial(keep_case, *tab.snapshot, answer, typed, label.value or decided)
            job.stamp = None
            job.start(partial(work, bool(secrets.value)), request)

    def finish() -> None:
        if job.stamp is not request or not opened.value:
            return
        try:
            if (test := job.result) is None:
                raise PlaybookError(job.problem)
            new = with_new_test(test.path, tab.bench.files.text(test.path), test.keys)
        except PlaybookError as error:
            with problem.clear():
                notice(str(error), "bad")
            return
        if tab.edit(f"Add the test {test.keys['name']}", lambda: {test.path: new}):
            state = "It passes" if test.passes else "It fails until a rule gives that label"
            ui.notify(f"Test added. {state}.")
            opened.close()

    with dialog("Keep as a test") as opened:
        name = ui.input("Name", placeholder="What this case shows", validation={})
        name.without_auto_validation().props("autofocus hide-bottom-space").on("keydown.enter", add)
        first = answer.expected_label if answer.expected_label in labels else decided
        label = ui.select(labels, label="Expected label", value=first if first in labels else None)
        failing = say(f"Today it gets `{decided}`, so this test will fail for now.", "soft small")
        failing.visible = label.value != decided
        label.on_value_change(lambda event: failing.set_visibility(event.value != decided))
        evidence = answer.recording.evidence
        notice(
            f"this copies the case{' and its evidence' if evidence else ''} into the project. "
            "If that is real data, everyone who can read the project will see it"
        )
        if failed := [f"`{query}`" for query, rows in evidence.items() if isinstance(rows, dict)]:
            notice(f"the test will be of a case for which {' and '.join(failed)} failed")
        secrets = ui.checkbox("Also copy the values that are never stored")
        secrets.visible = bool(hidden)
        if hidden:
            names = ", ".join(f"`{owner}.{column}`" for owner, column in hidden)
            say(f"They are {names}.", "soft small")
        problem = box("live")
        progress(job)
        with box("line"):
            button("Add the test", add, "main")
            button("Cancel", opened.close, "quiet")
        watch(finish, job.ended)
