"""The report in a browser."""

from xml.etree import ElementTree

import pytest
from fake_runs import fake_run

from rlrun.cli import report
from rlrun.records.summary import Diagnosis

NAME = "_$\\x$</script><img src=x>{{7}}"  # a hidden label, bad TeX, markup and a template
RATES = {0.1: [100, 120], 0.01: [9, 10], 1.0: ["diverged", "interrupted"]}
LAGS = Diagnosis("critic lags", f"It saw {NAME}.", "optimizer.critic_lr=0.1")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    for rate, results in RATES.items():
        for seed, result in enumerate(results):
            for bonus, name in enumerate(["plain", NAME]):
                typed = {"network._target_": name, "optimizer.lr": rate}
                final = result if isinstance(result, str) else result + bonus
                found = [LAGS] * (rate == 0.01 and name == NAME)
                fake_run(root / f"{rate}-{seed}-{bonus}", final, seed, typed, diagnoses=found)
    fake_run(root / "other", None, typed={"env.id": NAME})
    assert report.main([str(root), "--out", str(root / "page.html")]) == 0
    return root / "page.html"


@pytest.fixture
def opened(page, out):
    page.goto(out.as_uri())
    return page


def column(page, number):
    return page.locator(f".ranking:visible tbody td:nth-child({number})").all_inner_texts()


def test_the_page_has_every_part_and_users_text_stays_text(opened, out):
    assert column(opened, 5) == ["111.0", "110.0", "10.5", "9.5", "-", "-"]
    assert column(opened, 3)[0] == NAME
    assert opened.locator("img").count() == 0
    diagnoses = opened.locator(".diagnoses").inner_text()
    assert all(text in diagnoses for text in (LAGS.evidence, LAGS.override, "2 of 2 seeds"))

    files = {file.stem: file for file in out.with_name("page-figures").iterdir()}
    names = ("returns", "ranking", "td-deltas", "gradient-norms", "by-lr", "by-network.-target")
    assert set(files) == {f"cartpole-v1-{n}" for n in (*names, "by-lr-and-network.-target")}
    assert opened.locator("figure svg:visible").count() == len(files)
    texts = ElementTree.parse(files["cartpole-v1-returns"]).getroot().itertext()
    assert f"network._target_={NAME}, lr=0.1" in texts


def test_the_controls(opened):
    def shown(rank):
        return opened.locator(f"#rank{rank}-return-train").is_visible()

    opened.get_by_role("button", name="IQM").click()
    opened.get_by_role("button", name="IQM").click()
    assert column(opened, 5) == ["9.5", "10.5", "110.0", "111.0", "-", "-"]

    opened.get_by_label("Show rank 2").uncheck()
    assert (shown(1), shown(2)) == (True, False)
    with opened.expect_download() as download:
        opened.get_by_role("button", name="Save SVG").first.click()
    ids = {part.get("id") for part in ElementTree.parse(download.value.path()).iter()}
    assert ("rank1-return-train" in ids, "rank2-return-train" in ids) == (True, False)
    opened.get_by_label("Show every configuration").first.uncheck()
    assert not shown(1)
    opened.get_by_label("Show every configuration").first.check()
    assert shown(2)

    assert opened.locator("#rank1-return-train-band").is_visible()
    opened.get_by_label("bands").uncheck()
    assert not opened.locator("#rank1-return-train-band").is_visible()

    opened.locator('tr[data-rank="3"]').hover()
    opacity = "part => getComputedStyle(part).opacity"
    assert [opened.locator(f"#rank{n}-return-train").evaluate(opacity) for n in (1, 3)] == [
        "0.15",
        "1",
    ]

    opened.get_by_role("button", name="Copy").click()
    assert opened.evaluate("String(getSelection())").startswith("rlrun --config-path ")

    opened.get_by_role("button", name=NAME).click()
    assert opened.locator("h2:visible").all_inner_texts() == [NAME]
    opened.locator(".runs:visible summary").click()
    assert "not started" in opened.locator(".runs:visible").inner_text()
