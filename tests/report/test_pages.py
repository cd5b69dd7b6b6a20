"""The pages, opened in headless Chromium at desktop and phone widths."""

import shutil

import numpy as np
import pytest
from experiments import analyze, experiment, write_csv
from playwright.sync_api import sync_playwright

import liftproof as lp
from liftproof.trees import Branch, FlatTree, Leaf, Split

HOSTILE = "<script>window.ran=1</script><img src=//a.invalid/x>{{x}}{% y %}"
STRAY = """() => [...document.querySelectorAll('main *')].filter(element => {
    const box = element.getBoundingClientRect();
    const inside = box.left >= -0.5 && box.right <= innerWidth + 0.5;
    return box.width && !inside && !element.closest('.picture');
}).map(element => element.outerHTML.slice(0, 80))"""


def thirty_leaves():
    data = experiment(30_000, effect=lambda d: 0.0)
    data["x"] = data["id"] % 30
    data["y"] += 2.0 * (data["x"] % 2) * (data["arm"] == "mail")
    data["training"] = lp.split(data)

    def between(low, high):
        middle = (low + high) // 2
        if high - low == 1:
            return Leaf()
        return Branch(Split.below("x", middle), between(low, middle), between(middle, high))

    tree = FlatTree.build([lp.table.Feature("x")], between(0, 30))
    name = "months since the customer last renewed any subscription through a partner shop"
    return analyze(data, learner=tree, split="training", labels={"x": name})


def hostile_labels():
    data = experiment(
        effect=lambda d: 3.0 * (d["city"] == "Oslo"), arms=("none", HOSTILE, "W" * 90)
    )
    data["city"] = np.where(data["city"] == "Oslo", HOSTILE, data["city"])
    return analyze(data, labels={"city": HOSTILE, "y": HOSTILE}, currency=HOSTILE[:8])


STUDIES = {
    "rule": lambda: analyze(experiment(), currency="$", population=10**6),
    "nothing": lambda: analyze(experiment(300, effect=lambda d: 1.0)),
    "what-if": lambda: analyze(experiment(), budget=0.02, what_if=True),
    "confirmation": lambda: analyze(experiment()).confirm(experiment(seed=1)),
    "thirty leaves": thirty_leaves,
    "hostile": hostile_labels,
}


@pytest.fixture(scope="module")
def browser(require):
    path = require(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


def opened(browser, path):
    """The page's text, once it has shown no error, request or overflow at either width."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.route(
        lambda url: url != path.as_uri(), lambda r: (trouble.append(r.request.url), r.abort())
    )
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(STRAY) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    if page.locator("button").count():
        page.locator("button").first.click()
        assert page.locator("button").first.inner_text() == "Copied"
    assert (trouble, page.evaluate("window.ran")) == ([], None)
    text = page.inner_text("main")
    page.close()
    return text


@pytest.mark.parametrize("name", STUDIES)
def test_study_pages(browser, tmp_path, name):
    study = STUDIES[name]()
    path = study.save(tmp_path) / "report.html"
    text = opened(browser, path)
    assert path.stat().st_size < 10**6
    assert study.fingerprint in text
    assert ("✓ certified" in text) == (name != "what-if")
    assert "no effect" not in text.replace("not evidence that it has no effect", "")
    assert (HOSTILE in text) == (name == "hostile")
    assert name != "thirty leaves" or text.count("worth") >= 30


def test_evaluate_and_tree_write_pages(browser, cli, tmp_path):
    data = experiment(arms=("none", HOSTILE))
    table, page = write_csv(tmp_path / "trial.csv", data), tmp_path / "page.html"
    columns = ["--treatment", "arm", "--control", "none", "--outcome", "y"]
    assert (
        cli("evaluate", table, *columns, "--score", "x,z", "--cost", 1, "--out", page).status == 0
    )
    text = opened(browser, page)
    assert HOSTILE in text
    assert "x is better" in text
    assert cli("tree", table, "--target", "y", "--features", "x,arm", "--out", page).status == 0
    assert HOSTILE in opened(browser, page)


def test_a_page_holds_no_id_and_no_name(tmp_path):
    data = experiment(600)
    data["name"] = np.array([f"person{i}" for i in range(600)])
    data["id"] = np.array([f"{7_654_000 + i}.0" for i in range(600)])
    page = analyze(write_csv(tmp_path / "t.csv", data), id="id", features=["name"]).to_html()
    assert "person" not in page
    assert "7654" not in page


def test_results_show_themselves_in_notebooks():
    data = experiment()
    curve = lp.curves.qini_curve(data["y"], data["arm"] == "mail", data["x"])
    study = analyze(data)
    for result in (study, curve):
        assert "<polyline" in result._repr_html_()
        assert "<html" not in result._repr_html_()
    assert len(study.plot().lines) == 3
