"""Light and dark, and windows from a phone's to a laptop's."""

import pytest
from browser.driving import DUEL, link
from playwright.sync_api import expect

WHITE, NIGHT = "rgb(255, 255, 255)", "rgb(20, 25, 34)"


def test_the_theme_follows_the_system_until_one_is_chosen(new_playground):
    app = new_playground(color_scheme="dark").visit(link(DUEL, step=20)).settle()
    body, line = app.page.locator("body"), app.page.locator("step-chart .js-line").first
    expect(body).to_have_css("background-color", NIGHT)
    app.page.emulate_media(color_scheme="light")
    expect(body).to_have_css("background-color", WHITE)
    expect(line).to_have_css("stroke", "rgb(0, 104, 181)")

    app.button("Switch between light and dark").click()
    expect(line).to_have_css("stroke", "rgb(86, 170, 255)")
    expect(app.card(0).locator(".swatch")).to_have_css("background-color", "rgb(86, 170, 255)")
    assert app.painted(app.pixel(-0.943467, -0.000073), 0)
    app.page.reload()
    expect(body).to_have_css("background-color", NIGHT)


@pytest.mark.parametrize("size", [(320, 640), (820, 1100), (1280, 720)])
def test_everything_fits_the_width_and_the_plot_stays_beside_the_sliders(new_playground, api, size):
    width, height = size
    api.post("runs?wait=true", json=DUEL)
    app = new_playground(viewport={"width": width, "height": height}, has_touch=width < 1000)
    app.visit(link(DUEL, step=20)).settle()
    overflow = """() => [document.documentElement, ...document.querySelectorAll(
      "main, section, .masthead, playback-bar")].map((box) => box.scrollWidth - box.clientWidth)"""
    app.unfold(0)
    assert max(app.page.evaluate(overflow)) == 0
    app.field("lr", 1).get_by_role("slider").click()
    expect(app.page.locator("contour-plot")).to_be_in_viewport(ratio=0.99)
    assert app.page.locator("contour-plot").bounding_box()["width"] > 0.4 * width
    app.page.get_by_role("link", name="History").click()
    expect(app.page.locator(".run")).to_be_visible()
    assert max(app.page.evaluate(overflow)) == 0
