import pytest
from browser.driving import DUEL, chromium, link
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def browser():
    with chromium("--disable-3d-apis") as running:
        yield running


def test_the_contour_stands_in_for_the_3d_view(app):
    app.visit(link(DUEL, step=20, mode="relief")).settle()
    expect(app.page.locator("page-notice")).to_contain_text("needs WebGL")
    app.button("Dismiss").click()
    app.button("3-D").click()
    expect(app.page.locator("page-notice")).to_contain_text("needs WebGL")
    expect(app.button("Contour")).to_have_attribute("aria-pressed", "true")
    app.page.mouse.click(*app.pixel(3, 4))
    app.settle()
    assert app.painted(app.pixel(app.column(0, "x")[-1], app.column(0, "y")[-1]), 0)
    assert len(app.curves()) == 2
