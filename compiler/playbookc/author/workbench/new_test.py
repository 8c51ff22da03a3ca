"""The dialog that keeps a case as a test."""

import asyncio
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
    complain,
    dialog,
    notice,
    progress,
    say,
)


def keep_as_test(tab: Tab, answer: Answer) -> None:
    """Ask for a name and a label, and add the case to the playbook's tests."""
    job: Job[NewTest] = tab.bench.job("new test", tab.path)
    turn = tab.bench.kept("new test", tab.path, asyncio.Lock)
    client, decided, hidden = ui.context.client, answer.result["label"], answer.recording.hidden
    labels = [each.id for each in tab.analysis.bundle().plan.labels]

    async def add() -> None:
        """Go on to the end, even if the dialog is closed meanwhile."""
        problem.clear()
        typed, request = (name.value or "").strip(), object()
        name.error = None if typed else "Give the test a name"
        if name.error or not buttons.visible:
            return
        work = partial(keep_case, *tab.snapshot, answer, typed, label.value or decided)
        buttons.visible = False
        async with turn:
            job.start(partial(work, bool(secrets.value)), request)
            await job.wait()
        with client:
            if job.stamp is request:  # or else it was cancelled
                finish(typed)
        if opened.value:
            buttons.visible = True

    def finish(typed: str) -> None:
        try:
            if (test := job.result) is None:
                raise PlaybookError(job.problem)
            new = with_new_test(test.path, tab.bench.files.text(test.path), test.keys)
        except PlaybookError as error:
            if opened.value:
                with problem:
                    notice(str(error), "bad")
            else:
                complain(f"the test “{typed}” was not added: {error}")
            return
        if tab.edit(f"Add the test {typed}", lambda: {test.path: new}):
            wanted = test.keys["expect"]["label"]
            fails = f"It fails until this case gets {wanted}, and not {decided}"
            ui.notify(f"Test added. {'It passes' if test.passes else fails}.")
            if opened.value:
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
        with box("line") as buttons:
            button("Add the test", add, "main")
            button("Cancel", opened.close, "quiet")
