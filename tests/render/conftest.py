import pytest
from support import needs

import rlsim

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Recordings by name, each made once."""
    folder, found = tmp_path_factory.mktemp("recordings"), {}
    recipes = {
        "pg": ("cartpole", "pg", {"episodes": 300, "runs": 12}),
        "random": ("cartpole", "random", {"episodes": 300, "runs": 3}),
        "throw": ("throw", "ucb", {"steps": 5003, "runs": 4}),
        "slots": ("slots", "eg", {"steps": 3000, "runs": 3}),
        "bandit": ("bandit", "eg", {"steps": 1000, "runs": 20}),
        "summary": ("bandit", "eg", {"steps": 1000, "runs": 20, "keep": "summary"}),
        "rocket": ("rocket", "pilot", {"episodes": 3, "runs": 2}),
    }

    def make(name):
        if name not in found:
            environment, policy, options = recipes[name]
            found[name] = rlsim.run(environment, policy, seed=0, out=folder / f"{name}.h5", **options)
        return found[name]

    return make


@pytest.fixture(scope="module")  # Playwright's event loop must not outlive the tests that use it
def browser():
    needs(module="playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=needs(program="chromium"), args=[*QUIET.split(), "--disable-sync"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, offline. The test fails if the page logs anything or asks for anything but itself."""
    complaints, pages = [], []

    def open_page(name, ready=".status", **options):
        address, page = (tmp_path / name).as_uri(), browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        own = address, address.replace(".html", ".live.js"), "data:"
        page.on("request", lambda one: one.url.startswith(own) or complaints.append(one.url))
        page.goto(address)
        page.wait_for_selector(ready)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints
