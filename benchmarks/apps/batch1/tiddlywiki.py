"""Write a new tiddler in TiddlyWiki's Node.js server."""

from urllib.parse import quote

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Npm

TIDDLYWIKI = Npm("tiddlywiki", "tiddlywiki@5")
TITLE, TEXT = "Repairs", "Printer is on fire"
OLD_TITLE = "Supplies"


class TiddlyWiki(Flow):
    name = "tiddlywiki"
    app = "TiddlyWiki 5"
    port = 21250
    needs = (TIDDLYWIKI,)
    target = Target("PUT", f"/tiddlers/{TITLE}$")
    typed = {"title": TITLE, "text": TEXT}

    def api(self, method, path, **options):
        return self.http(method, path, auth=(USER, PASSWORD), headers={"X-Requested-With": "TiddlyWiki"}, **options)

    def set_up(self):
        self.run(TIDDLYWIKI.bin("tiddlywiki"), "wiki", "--init", "server")

    def commands(self):
        options = ["host=127.0.0.1", f"port={self.port}", f"username={USER}", f"password={PASSWORD}"]
        return [[TIDDLYWIKI.bin("tiddlywiki"), "wiki", "--listen", *options]]

    def tiddlers(self):
        """The text of each tiddler by its title."""
        texts = {}
        for tiddler in self.api("GET", "/recipes/default/tiddlers.json?exclude=none").json():
            texts[tiddler["title"]] = tiddler.get("text")
        return texts

    def reset(self):
        for title in self.tiddlers():
            self.api("DELETE", f"/bags/default/tiddlers/{quote(title, safe='')}")
        self.api("PUT", f"/recipes/default/tiddlers/{OLD_TITLE}", json={"title": OLD_TITLE, "text": "Toner is low"})

    def done(self):
        return self.tiddlers().get(TITLE) == TEXT

    def bystanders(self):
        return self.tiddlers().get(OLD_TITLE)

    def browser_options(self, password):
        return {"http_credentials": {"username": USER, "password": password}}

    def log_in(self, page, password):
        # Chromium shows its own error page for a refusal that has no body.
        page.evaluate("url => { location = url }", self.url)

    def act(self, page):
        page.get_by_role("button", name="new tiddler").click()
        page.fill("input.tc-titlebar", TITLE)
        page.frame_locator("iframe.tc-edit-texteditor-body").locator("textarea").fill(TEXT)
        page.get_by_role("button", name="Confirm changes to this tiddler").click()
