"""The playground, in Chromium."""

import shutil

import pytest
from test_server import serving

import tallygram as tg

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
MARKUP = "<img/src=x/onerror=alert(1)>"
TEXT = ["red fox ran"] * 6 + ["red hen sat"] * 3 + ["北京天安门"] * 3 + ["北京天气"] * 2

pytestmark = pytest.mark.skipif(not BROWSER, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)  # a first request may compile
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER)


@pytest.fixture(scope="module")
def models():
    hostile = tg.train([f"{MARKUP} {MARKUP}"] * 3, tokenizer="space")
    return {"words": tg.train(TEXT), "letters": tg.train(TEXT, tokenizer="char"), MARKUP: hostile}


@pytest.fixture(scope="module")
def api(models):
    with serving(models) as client:
        yield client


@pytest.fixture
def page(browser, api):
    """It fails a test in which a script does, or anything is fetched from elsewhere."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(api.url) or faults.append(sent.url))
    page.goto(api.url)
    expect(page.locator(".shaded")).to_have_count(2)
    yield page
    page.close()
    assert not faults


def test_completing_with_the_keyboard(page):
    box, options = page.locator("#complete [name=text]"), page.locator("#suggestions li")
    box.press_sequentially("red ")
    expect(options.locator(".label")).to_contain_text(["red fox ran", "red hen sat"])
    expect(page.locator("#complete")).to_have_attribute("aria-busy", "false")
    expect(options.first).to_contain_text("%")
    for key in ("ArrowUp", "ArrowDown", "ArrowDown", "Enter"):
        box.press(key)
    expect(box).to_have_value("red hen sat")
    expect(options.first).to_contain_text("red hen sat")
    box.press("Escape")
    expect(options).to_have_count(0)


def test_completing_with_an_input_method(page):
    box, asked = page.locator("#complete [name=text]"), []
    expect(page.locator("#suggestions li").first).to_be_visible()
    page.on("request", lambda sent: asked.append(sent.post_data or ""))
    box.focus()
    method = page.context.new_cdp_session(page)
    method.send("Input.imeSetComposition", {"text": "bei", "selectionStart": 3, "selectionEnd": 3})
    box.press("ArrowDown")  # which moves among the method's own candidates
    expect(page.locator("[aria-selected=true]")).to_have_count(0)
    method.send("Input.insertText", {"text": "北京"})
    expect(page.locator("#suggestions li").first).to_contain_text("北京天安门")
    assert asked
    assert not any("bei" in body for body in asked)


def test_surprise_under_two_models(page):
    page.fill("#explain textarea", "red hen 😀 sat")
    words, letters = (page.locator(".shaded").nth(i).locator("span") for i in range(2))
    expect(words).to_have_text(["red", "hen", "😀", "sat", "↵"])
    expect(letters).to_have_count(14)
    shades = words.evaluate_all("all => all.map((span) => span.style.background)")
    assert shades[0] < shades[1] < shades[2]  # they differ only in opacity
    words.nth(1).hover()
    expect(page.locator("#tip .chip")).to_have_text(["<s>", "red", "hen"])
    expect(page.locator("#tip .label")).to_have_text(["fox"])


def test_generating_step_by_step(page):
    written, bars = page.locator(".written"), page.locator("#generate li")
    page.fill("#generate [name=text]", "red")
    expect(page.locator(".caption")).to_have_text("After <s> red")
    expect(bars).to_have_count(7)
    page.fill("[name=top_k]", "1")
    expect(bars).to_have_text(["fox100.0%"])
    page.click("[name=step]")
    expect(written).to_have_text("red fox ran")
    page.click("[name=write]")
    expect(written).to_have_text("red fox ran↵")
    expect(page.locator("[name=write]")).to_have_text("Write")


def test_a_slider_moved_back_gives_the_same_token(page):
    written = page.locator(".written")
    page.fill("[name=temperature]", "2")
    for prompt in "abcdef":
        with page.expect_response(lambda answer: f'"{prompt}"' in (answer.request.post_data or "")):  # noqa: B023
            page.fill("#generate [name=text]", prompt)
        expect(written.locator(".quiet")).to_have_text(prompt)
        if (first := written.inner_text()).endswith("↵"):
            continue
        page.click("[name=step]")
        expect(written).not_to_have_text(first)
        second = written.inner_text()
        page.fill("[name=top_k]", "1")
        expect(page.locator("#generate li")).to_have_count(1)
        page.fill("[name=top_k]", page.get_attribute("[name=top_k]", "data-off"))
        expect(page.locator("#generate li")).to_have_count(7)
        expect(written).to_have_text(second)


def test_tokenizers(page):
    page.fill("#tokenize input", "a,天")
    expect(page.locator("#tokenize dd")).to_contain_text(["a,天", "a,E5A4A9"])
    expect(page.locator("#tokenize dt")).to_contain_text(["word3", "space1", "char3", "byte5"])


def test_a_parse_tree(page):
    page.fill("#parse input", "小明买了书")
    expect(page.locator(".tree .chip")).to_have_text(["小明", "买", "了", "书"])
    expect(page.locator(".roles")).to_contain_text("subject小明")


def test_text_stays_text(page):
    page.select_option("#model", MARKUP)
    for box in page.locator("[name=text]").all():
        box.fill(MARKUP)
    for place in ("#suggestions", ".written", ".caption", "#generate ul", "#tokenize dl"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".shaded span").first).to_have_text(MARKUP)
    page.locator(".shaded span").first.hover()
    expect(page.locator("#tip")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_it_fits_a_phone_and_follows_the_theme(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.fill("#explain textarea", "x" * 300)
    expect(page.locator(".shaded").first).to_contain_text("x" * 300)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_it_asks_for_the_key(browser, models):
    with serving(models, key="sesame") as api, browser.new_page() as page:
        page.goto(api.url)
        for key, title in [("open", "needs its API key"), ("sesame", "not the API key")]:
            expect(page.locator("dialog[open] h2")).to_contain_text(title)
            page.fill("dialog input", key)
            page.press("dialog input", "Enter")
        expect(page.locator("#suggestions li").first).to_be_visible()
