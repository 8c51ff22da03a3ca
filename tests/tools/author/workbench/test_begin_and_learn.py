"""From an empty folder to a learned and a tuned rule, in a browser."""

import pytest
import yaml

from benches import choose, go, ready, save, workbench

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)>"


def payments(numbers):
    """In Excel's encoding. Amounts over 500 are fraud, and none is near that."""
    amounts = {n: (n * 37) % 450 + 550 * (n % 3 == 0) for n in numbers}
    rows = [
        f"{n},2026-01-{1 + n // 24:02}T{n % 24:02}:00,{amount},café {HOSTILE},{int(amount > 500)}"
        for n, amount in amounts.items()
    ]
    return "\n".join([f"id,at,amount,{HOSTILE},fraud", *rows]).encode("cp1252")


def test_begin_from_data_then_learn_and_tune(browser, tmp_path):
    from playwright.sync_api import expect

    def click(name):
        page.get_by_role("button", name=name, exact=True).click()

    def saved_rules():
        save(page)
        return yaml.safe_load(path.read_text())["decision_logic"]["hard_rules"]

    path = tmp_path / "pay.playbook.yaml"
    with workbench(browser, tmp_path) as bench:
        page = bench.tab()
        with page.expect_file_chooser() as chooser:
            click("Bring a file")
        parts = {"pay 1.csv": payments(range(150)), "pay 2.csv": payments(range(150, 300))}
        chooser.value.set_files(
            [{"name": name, "mimeType": "text/csv", "buffer": x} for name, x in parts.items()]
        )
        click("Use all 2 as one")
        expect(page.get_by_role("alert")).to_contain_text("data/pay.csv: line 2 is not UTF-8")
        click("Read as Excel's CSV (Western)")
        expect(page.get_by_role("cell", name=f"café {HOSTILE}")).to_have_count(5)

        # A wrong choice is mended here, and a reload loses none of the others.
        page.get_by_label("Name for 0").fill("OK")
        page.get_by_label("Name for 1").fill("FRAUD")
        choose(page, "Id", "fraud")
        click("Create the playbook")
        expect(page.get_by_role("alert")).to_contain_text("each need a column of their own")
        page.reload()
        ready(page)
        choose(page, "Id", "id")
        click("Create the playbook")
        page.get_by_text("The labels are OK (200), FRAUD (100).").wait_for()
        click("Go to the rules")

        go(page, "Learn and tune")
        click("Learn rules")
        page.get_by_text("input.amount is an id").wait_for()  # as no amount comes twice
        click("Use it anyway: input.amount")
        page.get_by_text("This meets your target of 95%").wait_for()
        click("Adopt")
        expect(page.get_by_role("button", name="See its matches")).to_be_focused()
        stale = page.get_by_text("The playbook or its data has changed since")
        expect(stale).to_have_count(0)
        learned = {"rule_id": "learned_1", "condition": "input.amount >= 500", "outcome": "FRAUD"}
        assert saved_rules() == [learned | {"status": "shadow"}]

        live = path.read_text().replace(">= 500", ">= 900").replace("status: shadow", "# live")
        path.write_text(live)
        stale.wait_for()
        page.get_by_role("link", name="Tune a rule").click()
        choose(page, "Rule", "learned_1")
        click("Tune its numbers")
        page.get_by_text("900 → 500").wait_for()
        path.write_text("# Edited meanwhile.\n" + live.replace("0.1.0", "0.2.0"))
        stale.wait_for()
        click("Change the live rule")
        page.get_by_text("The rule has these numbers").wait_for()
        assert saved_rules() == [learned]
        assert path.read_text().startswith("# Edited meanwhile.\n")

        path.write_text(live.replace("input.amount >=", "input.amont >="))
        page.get_by_text("The playbook has errors. Mend them").wait_for()
