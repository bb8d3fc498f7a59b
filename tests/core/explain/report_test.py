"""Opens the HTML report in a real browser: report_test.py WRITE_REPORT."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path

SKIPPED = 77
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, BROWSERS)), None)

# Added to the page: it uses the timeline as a reader would, and writes down what happened.
DRIVER = """<script>
addEventListener("load", () => {
  const canvas = document.querySelector("canvas");
  const pictures = new Set([canvas.toDataURL()]);
  const captions = new Set();
  for (const button of document.querySelectorAll("button")) {
    button.click();
    pictures.add(canvas.toDataURL());
  }
  const box = canvas.getBoundingClientRect();
  for (let clientX = box.left; clientX < box.right; clientX += 5) {
    canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY: box.top + 52 }));
    captions.add(document.querySelector("#timeline > .note:last-child").textContent);
  }
  const result = Object.assign(document.createElement("p"), { id: "driver" });
  result.textContent = `${pictures.size} pictures; ${[...captions].join("; ")}`;
  document.body.append(result);
});
</script></body>"""


class Page(HTMLParser):
    """The document as the browser left it: the tags and the text under each id."""

    def __init__(self) -> None:
        super().__init__()
        self.tags: dict[str, list[str]] = {"": []}
        self.text: dict[str, str] = {"": ""}
        self._id = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._id = dict(attrs).get("id") or ("" if tag == "script" else self._id)
        self.tags.setdefault(self._id, []).append(tag)

    def handle_data(self, data: str) -> None:
        self.text[self._id] = self.text.get(self._id, "") + data


class Report(unittest.TestCase):
    source: str
    log: str
    page: Page

    @classmethod
    def setUpClass(cls) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "report.html")
            subprocess.run([*sys.argv[1:], file], check=True)
            cls.source = file.read_text(encoding="utf-8")
            file.write_text(cls.source.replace("</body>", DRIVER), encoding="utf-8")
            flags = [
                "--headless",
                "--no-sandbox",  # The page is our own, and containers run as root.
                "--disable-gpu",
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND",
                "--enable-logging=stderr",
                f"--user-data-dir={folder}/browser",
                "--dump-dom",
            ]
            browser = subprocess.run(
                [str(BROWSER), *flags, file.as_uri()],
                check=True,
                capture_output=True,
                encoding="utf-8",
                timeout=300,
            )
        cls.log = browser.stderr
        cls.page = Page()
        cls.page.feed(browser.stdout)

    def test_is_named_for_the_program(self) -> None:
        self.assertIn("Profile of write_report", self.page.text[""])

    def test_loads_nothing_and_logs_no_error(self) -> None:
        self.assertIn("default-src 'none'", self.source)
        self.assertEqual([line for line in self.log.splitlines() if "CONSOLE" in line], [])

    def test_draws_the_diagnosis_and_every_chart(self) -> None:
        self.assertIn("Remedy", self.page.text["diagnosis"])
        self.assertIn("matmul backward", self.page.text["ops"])
        self.assertEqual(self.page.tags["step-times"].count("polyline"), 2)
        self.assertIn("circle", self.page.tags["roofline"])
        self.assertEqual(self.page.tags["curve-0"].count("circle"), 11)
        self.assertIn("1 values were NaN or infinite", self.page.text["curve-0"])

    def test_the_timeline_zooms_and_names_what_is_pointed_at(self) -> None:
        self.assertRegex(self.page.text["driver"], r"^[3-5] pictures; .*</script><marquee>&amp;")

    def test_names_stay_text(self) -> None:
        self.assertIn("</script><marquee>&amp;", self.page.text["modules"])
        self.assertIn("loss <img src=x", self.page.text["curve-0"])
        tags = {tag for tags in self.page.tags.values() for tag in tags}
        self.assertFalse(tags & {"marquee", "img"})


if __name__ == "__main__":
    if BROWSER is None:
        print(f"Skipped: none of these is installed: {', '.join(BROWSERS)}.")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1])
