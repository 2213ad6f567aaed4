"""Post a note in Shaarli, then edit it."""

import base64
import hashlib
import hmac
import json
import time

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import PHP, drop_php_sessions, php_server

TITLE = "Printer is on fire"
FIRST_TEXT = "Please send water."
SECOND_TEXT = "Water is on its way"
SALT = "5c1d2b7e9a"
API_SECRET = "effect-check"
SETTINGS = {
    "credentials": {"login": USER, "salt": SALT, "hash": hashlib.sha1(f"{PASSWORD}{USER}{SALT}".encode()).hexdigest()},
    "general": {"title": "Notes", "timezone": "UTC"},
    "security": {"ban_after": 1000},
    "updates": {"check_updates": False},
    "thumbnails": {"mode": "none"},
    "api": {"enabled": True, "secret": API_SECRET},
}


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def api_token():
    parts = ({"typ": "JWT", "alg": "HS512"}, {"iat": int(time.time())})
    signed = b".".join(base64url(json.dumps(part).encode()) for part in parts)
    signature = hmac.digest(API_SECRET.encode(), signed, "sha512")
    return (signed + b"." + base64url(signature)).decode()


class Shaarli(Flow):
    name = "shaarli"
    app = "Shaarli 0.12 (PHP)"
    port = 23010
    needs = (PHP, Apt("shaarli", "fonts-fork-awesome"))
    target = Target("POST", "/admin/shaare")
    typed = {"title": TITLE, "first text": FIRST_TEXT, "second text": SECOND_TEXT}

    def set_up(self):
        self.run("cp", "-rL", "/usr/share/shaarli", "www")
        # Debian's folders are written into the source.
        for name in ("index.php", "init.php", "autoload.php", "application/config/ConfigManager.php"):
            path = self.folder / "www" / name
            text = path.read_text().replace("/usr/share/shaarli", f"{self.folder}/www")
            path.write_text(text.replace("'/var/", f"'{self.folder}/var/"))
        for name in ("cache", "pagecache", "tmp"):
            (self.folder / "var/cache/shaarli" / name).mkdir(parents=True)
        self.write("var/lib/shaarli/data/config.json.php", f"<?php /*\n{json.dumps(SETTINGS)}\n*/ ?>")

    def commands(self):
        return [php_server(self, self.folder / "www")]

    def drop_sessions(self):
        drop_php_sessions(self)

    def api(self, method, path, **options):
        return self.http(method, f"/api/v1{path}", headers={"Authorization": f"Bearer {api_token()}"}, **options).json()

    def reset(self):
        self.last_old = self.api("POST", "/links", json={"title": "Toner is low", "description": "Order more."})["id"]

    def notes(self):
        links = self.api("GET", "/links?limit=all")
        return {link["id"]: (link["title"], link["description"], link["updated"]) for link in links}

    def done(self):
        new_notes = [note[:2] for number, note in self.notes().items() if number > self.last_old]
        return new_notes == [(TITLE, SECOND_TEXT)]

    def bystanders(self):
        return {number: note for number, note in self.notes().items() if number <= self.last_old}

    def log_in(self, page, password):
        page.goto(f"{self.url}/login")
        page.fill("#login-form [name=login]", USER)
        page.fill("#login-form [name=password]", password)
        page.press("#login-form [name=password]", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/admin/add-shaare")
        page.press("[name=post]", "Enter")
        page.fill("#lf_title", TITLE)
        page.fill("#lf_description", FIRST_TEXT)
        page.click("#button-save-edit")
        page.locator(".linklist-item", has_text=FIRST_TEXT).locator("a:visible:has(.edit-link)").first.click()
        page.fill("#lf_description", SECOND_TEXT)
        page.click("#button-save-edit")
