"""Recovery when a script or stylesheet fails to load."""

import pytest
from playwright.sync_api import expect

from tests.browser.terminal_page import TerminalPage


@pytest.fixture
def terminal_page(new_page, box):
    return TerminalPage(new_page(box.user, box.password))


def record_navigations(page):
    navigations = []
    page.on(
        "request", lambda request: request.is_navigation_request() and navigations.append(request)
    )
    return navigations


@pytest.mark.parametrize(
    "asset_name",
    ["main.js", *(pytest.param(name, marks=pytest.mark.slow) for name in ("main.css", "theme.js"))],
)
def test_page_reloads_after_asset_load_failure(terminal_page, box, asset_name):
    page, navigations = terminal_page.page, record_navigations(terminal_page.page)
    page.route(f"**/static/{asset_name}", lambda route: route.abort(), times=1)
    page.goto(box.url)
    page.wait_for_function("() => history.state === 0")
    terminal_page.wait_until_attached()
    assert terminal_page.run_command("id -u") == "1000"
    assert len(navigations) == 2


@pytest.mark.slow
def test_page_shows_error_after_max_reload_count(terminal_page, box):
    page, navigations = terminal_page.page, record_navigations(terminal_page.page)
    page.route("**/static/*", lambda route: route.fulfill(status=404))
    page.goto(box.url)
    expect(terminal_page.status).to_contain_text("Part of this page did not load.")
    page.wait_for_timeout(3000)
    assert len(navigations) == 4
    page.unroute_all()
    page.reload()
    terminal_page.wait_until_attached()


@pytest.mark.slow
def test_proxy_injected_script_is_blocked_without_reload(terminal_page, box):
    def inject_scripts(route):
        response = route.fetch()
        scripts = '<script>window.ran = true</script><script src="//a.example/b.js"></script>'
        injected_html = response.text().replace("</head>", f"{scripts}</head>")
        route.fulfill(response=response, body=injected_html)

    terminal_page.page.route(box.url, inject_scripts)
    terminal_page.page.goto(box.url)
    assert terminal_page.page.locator("script:not([src])").count() == 2
    assert terminal_page.page.evaluate("[history.state, window.ran]") == [0, None]
