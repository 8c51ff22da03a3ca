"""The start screen's choices, with no browser."""

from datetime import timedelta

import pytest

from playbook_runtime.errors import PlaybookError
from playbookc.author.scaffold.preview import preview
from playbookc.author.workbench.screens.start_choices import Choices


def test_choices_outlast_a_new_reading_and_hidden_ones_do_not_count(tmp_path):
    file = tmp_path / "a.csv"
    rows = [f"{n},r{n},0{1 + n % 2}/03/2026,c{n % 2},{n % 2}\n" for n in range(6)]
    file.write_text("".join(["id,ref,day,customer,fraud\n", *rows]))
    choices = Choices()
    choices.take(preview(tmp_path, file, {}))
    assert (choices.id, choices.time, choices.label) == ("id", "", "fraud")
    choices.id, choices.known, choices.days = "ref", "delay", 0
    choices.take(preview(tmp_path, file, {"date_order": "day-first"}))
    assert (choices.id, choices.time, choices.entities) == ("ref", "day", ["customer"])
    with pytest.raises(PlaybookError, match="after how many days"):
        choices.given()
    choices.days = 0.5
    assert choices.given().label_delay == timedelta(hours=12)
    choices.events = False
    assert (choices.given().entities, choices.given().label_delay) == ((), None)


def test_no_entity_is_chosen_for_the_author_if_that_would_lose_rows(tmp_path):
    file = tmp_path / "a.csv"
    rows = [f"{n},{'2026-03-01' if n else ''},c{n % 2},{n % 2}\n" for n in range(6)]
    file.write_text("".join(["id,day,customer,fraud\n", *rows]))
    choices = Choices()
    choices.take(preview(tmp_path, file, {}))
    assert (choices.time, choices.entities, choices.loss_by_entities()) == ("day", [], "")
    choices.entities = ["customer"]
    assert "lose 1 of the 6 rows" in choices.loss_by_entities()
