"""Add a role in Flask-AppBuilder, the UI of Superset and Airflow. A rejected login sets a new cookie too."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import PyPI
from ..stacks import query_sqlite

FAB = PyPI("fab", "flask-appbuilder>=5,<6")
ROLE = "Printers"
APP = """\
import os, sys
from flask import Flask
from flask_appbuilder import AppBuilder
from flask_appbuilder.utils.legacy import get_sqla_class

port, user, password = sys.argv[1:]
app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///" + os.path.abspath("app.db")
app.config["SECRET_KEY"] = os.urandom(16).hex()
app.config["WTF_CSRF_ENABLED"] = True
with app.app_context():
    security = AppBuilder(app, get_sqla_class()(app).session).sm
    if not security.find_user(user):
        security.add_user(user, "M", "M", "m@example.test", security.find_role("Admin"), password)
app.run("127.0.0.1", int(port))
"""


class Fab(Flow):
    name = "fab"
    app = "Flask-AppBuilder 5"
    port = 21130
    needs = (FAB,)
    target = Target("POST", "/roles/add")
    typed = {"name": ROLE}
    secret_patterns = {"csrf": r'name="csrf_token"[^>]* value="([^"]+)"'}
    sources = {
        "form:csrf_token": "hidden input of GET /roles/add",
        "cookie:session": "signed cookie, rewritten by most responses; logged in by POST /login/",
    }

    def set_up(self):
        self.write("site_app.py", APP)

    def commands(self):
        return [[FAB.bin("python"), "site_app.py", self.port, USER, PASSWORD]]

    def query(self, statement):
        return query_sqlite(self.folder / "app.db", statement, ROLE)

    def reset(self):
        self.query("delete from ab_role where name = ?")

    def done(self):
        return bool(self.query("select id from ab_role where name = ?"))

    def bystanders(self):
        return self.query("select id, name from ab_role where name != ? order by id")

    def log_in(self, page, password):
        page.goto(f"{self.url}/login/")
        page.fill("#username", USER)
        page.fill("#password", password)
        page.press("#password", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/roles/list/")
        page.goto(f"{self.url}/roles/add")
        page.fill("#name", ROLE)
        page.press("#name", "Enter")
