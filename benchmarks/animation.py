"""Record the README's animation of Play, assets/play.gif."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from harness import ROOT
from harness.driving import chromium, new_visitor, served, settle

SCENES = ("method=ucmfh", "data=rings&method=plmh&n_bits=8&n_anchors=20")
FRAME_MS, LAST_FRAME_MS = 450, 1500


def main() -> None:
    frames, durations = [], []
    with tempfile.TemporaryDirectory() as home, served(Path(home)) as address, chromium() as browser:
        page = new_visitor(browser, viewport={"width": 1366, "height": 768})
        for scene in SCENES:
            page.goto(f"{address}/playground?{scene}")
            settle(page).get_by_role("button", name="Play").click()
            page.get_by_role("button", name="Pause").click()
            scrubber = page.get_by_label("Training frame")
            for step in range(int(scrubber.get_attribute("max")) + 1):
                scrubber.fill(str(step))
                frames.append(Image.open(io.BytesIO(page.locator(".map").screenshot())).convert("RGB"))
                durations.append(FRAME_MS)
            durations[-1] = LAST_FRAME_MS
    first, *rest = (frame.quantize(128) for frame in frames)
    first.save(ROOT / "assets" / "play.gif", save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main()
