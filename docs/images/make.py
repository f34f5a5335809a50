"""Makes the pictures in this folder. Run it from anywhere: python docs/images/make.py"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import rlsim

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    trained, untrained = (
        rlsim.run("cartpole", policy, episodes=1000, runs=30, seed=0, out=Path(folder, f"{policy}.h5"))
        for policy in ("pg", "random")
    )
    rlsim.plot("learning", trained, untrained, size=(6, 3.2), out=HERE / "learning.png", force=True)
    rlsim.replay(trained, untrained, label=["trained", "random"], out=HERE / "cartpole.gif", force=True)

    cells = Path(folder, "cells")
    rlsim.sweep("cartpole", "pg", learning_rate=[0.02, 0.05, 0.15, 0.4, 1.2], episodes=400, runs=20, seed=0, out=cells)
    rlsim.report(cells, out=(page := Path(folder, "report.html")))
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        window = chromium.new_page(viewport={"width": 1100, "height": 760}, offline=True)
        window.goto(page.as_uri())
        window.screenshot(path=HERE / "report.png")
