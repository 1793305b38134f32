"""Make docs/screenshot.png, the README's picture, from a real server and Chromium."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

SPEC = {
    "problem": {"type": "beale", "start": [0.9, 1.7]},
    "optimizers": [
        {"type": "sgd", "lr": 0.002},
        {"type": "nesterov", "lr": 0.001},
        {"type": "rmsprop", "lr": 0.03, "schedule": {"type": "step", "gamma": 0.5}},
        {"type": "adam", "lr": 0.5, "schedule": {"type": "cosine", "final_lr": 0.01}},
        {"type": "lars", "lr": 3, "schedule": {"type": "constant", "warmup_steps": 50}},
    ],
    "steps": 400,
}


def main() -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from browser.driving import Playground, chromium, link
    from serving import Server

    with tempfile.TemporaryDirectory() as data, Server(data) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 840}, device_scale_factor=1.5)
        app = Playground(page, f"{server.url}/").visit(link(SPEC, step=150)).settle()
        app.curves(0)
        app.curves(1)
        page.wait_for_selector("height-key span")
        page.screenshot(path=ROOT / "docs" / "screenshot.png")


if __name__ == "__main__":
    main()
