"""Add a document to a collection in mongo-express, then open it and change it."""

import re
import secrets
from contextlib import contextmanager

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Conda, Library, Npm

MONGO_EXPRESS = Npm("mongo-express", "mongo-express@1.0.0")
MONGODB = Conda("mongodb")
TITLE = "Printer is on fire"
REPLACE_TEXT = "({CodeMirror: editor}, [old, text]) => editor.setValue(editor.getValue().replace(old, text))"


class MongoExpress(Flow):
    name = "mongo-express"
    app = "mongo-express 1.0"
    port = 21270
    other_ports = (21271,)
    needs = (MONGO_EXPRESS, MONGODB, Library("pymongo"))
    target = Target("POST", "/db/office/repairs/", "mended")
    typed = {"title": TITLE, "state": "mended"}
    secret_patterns = {"csrf": r'name="_csrf" value="([^"]+)"'}

    def set_up(self):
        (self.folder / "data").mkdir()

    def environment(self):
        return {
            "VCAP_APP_HOST": "127.0.0.1",
            "PORT": str(self.port),
            "ME_CONFIG_MONGODB_URL": f"mongodb://127.0.0.1:{self.other_ports[0]}/office?serverSelectionTimeoutMS=120000",
            "ME_CONFIG_BASICAUTH": "true",
            "ME_CONFIG_BASICAUTH_USERNAME": USER,
            "ME_CONFIG_BASICAUTH_PASSWORD": PASSWORD,
            "ME_CONFIG_SITE_COOKIESECRET": secrets.token_hex(),
            "ME_CONFIG_SITE_SESSIONSECRET": secrets.token_hex(),
        }

    def commands(self):
        address = ["--bind_ip", "127.0.0.1", "--port", self.other_ports[0], "--nounixsocket"]
        return [[MONGODB.bin("mongod"), "--dbpath", "data", "--quiet", *address], [MONGO_EXPRESS.bin("mongo-express")]]

    def find(self, condition):
        with self.repairs() as repairs:
            return list(repairs.find(condition))

    @contextmanager
    def repairs(self):
        import pymongo

        with pymongo.MongoClient("127.0.0.1", self.other_ports[0]) as client:
            yield client.office.repairs

    def reset(self):
        with self.repairs() as repairs:
            repairs.delete_many({})
            self.old = repairs.insert_one({"title": "Toner is low", "state": "open"}).inserted_id

    def done(self):
        new = self.find({"_id": {"$ne": self.old}})
        return [(repair.get("title"), repair.get("state")) for repair in new] == [(TITLE, "mended")]

    def bystanders(self):
        return self.find({"_id": self.old})

    def browser_options(self, password):
        return {"http_credentials": {"username": USER, "password": password}}

    def log_in(self, page, password):
        # Chromium shows its own error page for a refusal that has no body.
        page.evaluate("url => { location = url }", self.url)

    def act(self, page):
        page.goto(f"{self.url}/db/office/repairs")
        page.get_by_role("button", name="New Document").click()
        editor = page.locator("#addDocument .CodeMirror")
        editor.wait_for()
        editor.evaluate(REPLACE_TEXT, ["()", f'(), "title": "{TITLE}", "state": "open"'])
        page.locator("#addDocument").get_by_role("button", name="Save").click()
        page.locator("td", has_text=TITLE).click()
        page.wait_for_url(re.compile("/repairs/."))
        page.locator(".CodeMirror").evaluate(REPLACE_TEXT, ["open", "mended"])
        page.get_by_role("button", name="Save").click()
