import os
import shutil

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if not (path := os.environ.get("CHROMIUM") or next(found, None)):
        pytest.skip("no Chromium on PATH or in $CHROMIUM")
    with api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def show(browser, tmp_path):
    """Open a page offline, and insist on what every page owes its reader."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(300_000)  # a busy machine is no fault of the page

    def show(source, width=1200):
        file = source
        if isinstance(source, str):
            file = tmp_path / "report.html"
            file.write_text(source, encoding="utf-8")
        assert file.stat().st_size < 10e6
        page, problems, requests = context.new_page(), [], []
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert not problems
        page.wait_for_selector("body[data-drawn]", state="attached")
        assert not problems
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]
        drawn = page.locator(".chart:has(.trace, .hm image)").count()
        assert drawn == page.locator(".chart").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not {"nan", "NaN", "nan%", "inf", "NaT"} & set(page.inner_text("main").split())
        return page

    yield show
    context.close()
