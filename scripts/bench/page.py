"""From a click on a result's "Search from this" to the next results' painted thumbnails, in headless Chromium."""

import re
import shutil
import statistics
import subprocess

from collection import collages
from common import CACHE, CBIR
from playwright.sync_api import sync_playwright

TIMED_CLICK = """async (button) => {
    const images = () => [...document.querySelectorAll(".st-key-results *")].flatMap(
        (host) => host.shadowRoot ? [...host.shadowRoot.querySelectorAll("img")] : []);
    const before = images().map((image) => image.src).join(), started = performance.now();
    button.click();
    const frame = () => new Promise(requestAnimationFrame);
    do await frame();
    while (!images().length || images().map((image) => image.src).join() === before
        || !images().every((image) => image.naturalWidth));
    await frame();
    return performance.now() - started;
}"""

if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in (1000, 100_000):
            index = CACHE / f"collages-{count}.cbir"
            if not index.exists():
                subprocess.run([*CBIR, "index", collages(count), "-i", index], check=True)
            server = subprocess.Popen(
                [*CBIR, "serve", "-i", index, "--no-browser", "--port", "0"],
                stderr=subprocess.PIPE,
                text=True,
            )
            try:
                url = next(found[0] for line in server.stderr if (found := re.search(r"http\S+", line)))
                page = browser.new_page(viewport={"width": 1400, "height": 900})
                page.goto(url)
                timings = []
                for number in range(16):
                    button = page.get_by_role("button", name="Search from this").nth(5 + number)
                    button.wait_for(state="attached")
                    page.wait_for_timeout(700 if number else 3000)
                    timings.append(page.evaluate(TIMED_CLICK, button.element_handle()))
                print(
                    f"{count:,} images: from the gallery {timings[0]:.0f} ms, then median "
                    f"{statistics.median(timings[1:]):.0f} ms, worst {max(timings[1:]):.0f} ms"
                )
                page.close()
            finally:
                server.terminate()
