"""Create a document in CouchDB's Fauxton, then edit it."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Conda
from ..system import LOOPBACK

COUCHDB = Conda("couchdb", "couchdb=3.3")
RELEASE = COUCHDB.folder / "lib/couchdb"
TITLE = "Printer is on fire"
REMARK = "Water is on its way"
SETTINGS = """\
[couchdb]
single_node = true
database_dir = {folder}/data
view_index_dir = {folder}/data
[cluster]
q = 1
[chttpd]
bind_address = {address}
port = {port}
[admins]
{user} = {password}
[log]
level = warning
"""
# Without a node name, Erlang opens no port of its own and starts no epmd.
ERLANG_ARGUMENTS = "+Bd -noinput +S 1 +sbwt none +sbwtdcpu none +sbwtdio none\n"


class CouchDB(Flow):
    name = "couchdb"
    app = "CouchDB 3.3 (Erlang)"
    port = 24080
    needs = (COUCHDB,)
    target = Target("PUT", "/faults/", REMARK)
    typed = {"title": TITLE, "remark": REMARK}

    def environment(self):
        return {
            "COUCHDB_ARGS_FILE": str(self.folder / "vm.args"),
            "COUCHDB_INI_FILES": f"{RELEASE}/etc/default.ini {self.folder}/local.ini",
        }

    def set_up(self):
        self.write("vm.args", ERLANG_ARGUMENTS)

    def drop_sessions(self):
        # The server adds its secret for signing cookies to this file.
        values = {"folder": self.folder, "address": LOOPBACK, "port": self.port, "user": USER, "password": PASSWORD}
        self.write("local.ini", SETTINGS.format(**values))

    def commands(self):
        return [[RELEASE / "bin/couchdb"]]

    def api(self, method, path, **options):
        return self.http(method, path, auth=(USER, PASSWORD), **options).json()

    def prepare(self):
        if "faults" not in self.api("GET", "/_all_dbs"):
            self.api("PUT", "/faults")

    def documents(self):
        return [row["doc"] for row in self.api("GET", "/faults/_all_docs?include_docs=true")["rows"]]

    def reset(self):
        for document in self.documents():
            self.api("DELETE", f"/faults/{document['_id']}?rev={document['_rev']}")
        self.old = self.api("POST", "/faults", json={"title": "Toner is low"})["id"]

    def done(self):
        new = [document for document in self.documents() if document["_id"] != self.old]
        return [(document.get("title"), document.get("remark")) for document in new] == [(TITLE, REMARK)]

    def bystanders(self):
        return [document for document in self.documents() if document["_id"] == self.old]

    def log_in(self, page, password):
        page.goto(f"{self.url}/_utils/#login")
        page.fill("#username", USER)
        page.fill("#password", password)
        page.press("#password", "Enter")

    def add_field(self, page, name, value):
        page.locator(".ace_content", has_text="_id").click(force=True)
        page.keyboard.press("Control+Home")
        page.keyboard.press("End")
        page.keyboard.insert_text(f'"{name}": "{value}",')
        page.click("button.save-doc")

    def act(self, page):
        page.get_by_role("link", name="faults", exact=True).click()
        page.get_by_role("link", name="Create Document").click()
        self.add_field(page, "title", TITLE)
        page.get_by_role("button", name="Table").click()
        page.get_by_text(TITLE).click()
        self.add_field(page, "remark", REMARK)
