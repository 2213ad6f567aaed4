"""Records a flow in Chromium."""

import shutil
import time

from .needs import Apt, Library
from .system import LOOPBACK, wait_until

CHROMIUM = "chromium-headless-shell"
PLAYWRIGHT = Library("playwright")
ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}, EXCLUDE localhost",
]
STEP_SECONDS = 180
EFFECT_SECONDS = 30
QUIET_SECONDS = 1.5
# A request that is open for longer is taken for a long poll or a stream.
SLOWEST_REQUEST_SECONDS = 15


class Traffic:
    """Tells when a page has stopped sending requests."""

    def __init__(self, page):
        self.page = page
        self.pending = set()
        self.last_event = time.monotonic()
        page.on("request", self.started)
        page.on("requestfinished", self.ended)
        page.on("requestfailed", self.ended)

    def started(self, request):
        if request.resource_type in ("document", "fetch", "xhr", "script"):
            self.pending.add(request)
        self.last_event = time.monotonic()

    def ended(self, request):
        self.pending.discard(request)
        self.last_event = time.monotonic()

    def is_quiet(self):
        return not self.pending and time.monotonic() - self.last_event > QUIET_SECONDS

    def sleep(self, seconds):
        # Playwright delivers events only during its own calls.
        self.page.wait_for_timeout(seconds * 1000)

    def wait_until_quiet(self):
        self.last_event = time.monotonic()
        wait_until(self.is_quiet, SLOWEST_REQUEST_SECONDS, self.sleep)
        self.pending.clear()


def record_browser(flow, password, har):
    Apt(CHROMIUM).install()
    PLAYWRIGHT.install()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(CHROMIUM), args=ARGUMENTS)
        options = {"locale": "en-US", **flow.browser_options(password)}
        context = browser.new_context(record_har_path=har, record_har_content="embed", **options)
        context.set_default_timeout(STEP_SECONDS * 1000)
        page = context.new_page()
        try:
            use_app(flow, page, password)
        finally:
            # For whoever writes or repairs the flow.
            page.screenshot(path=flow.folder / "last-page.png")
            flow.write("last-page.html", page.content())
            context.close()
            browser.close()


def use_app(flow, page, password):
    traffic = Traffic(page)
    flow.log_in(page, password)
    traffic.wait_until_quiet()
    if password == flow.password:
        flow.act(page)
        wait_until(flow.done, EFFECT_SECONDS, traffic.sleep)
        traffic.wait_until_quiet()
