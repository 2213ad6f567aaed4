"""Add a mail alias in PostfixAdmin, then switch it off."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..stacks import PHP, drop_php_sessions, php_server, query_sqlite

DOMAIN = "example.test"
LOCAL_PART = "helpdesk"
ALIAS = f"{LOCAL_PART}@{DOMAIN}"
RECIPIENT = "printers@example.org"
SETTINGS = """\
<?php
set_include_path(get_include_path() . ':' . __DIR__);
require '/etc/postfixadmin/config.inc.php';
$CONF['configured'] = true;
$CONF['database_type'] = 'sqlite';
$CONF['database_name'] = '{folder}/postfixadmin.db';
$CONF['encrypt'] = 'php_crypt:SHA512';
$CONF['emailcheck_resolve_domain'] = 'NO';
$CONF['password_validation'] = [];
"""


class PostfixAdmin(Flow):
    name = "postfixadmin"
    app = "PostfixAdmin 3.3 (PHP)"
    port = 23020
    needs = (PHP, Apt("dbconfig-no-thanks", "postfixadmin"))
    user = f"{USER}@{DOMAIN}"
    target = Target("GET", "/editactive.php")
    typed = {"alias": LOCAL_PART, "recipient": RECIPIENT}

    def cli(self, *arguments):
        self.run("php", "www/scripts/postfixadmin-cli.php", *arguments)

    def query(self, statement, *parameters):
        return query_sqlite(self.folder / "postfixadmin.db", statement, *parameters)

    def set_up(self):
        self.run("cp", "-r", "/usr/share/postfixadmin", "www")
        for link in ("config.inc.php", "config.local.php", "templates_c"):
            (self.folder / "www" / link).unlink()
        (self.folder / "www/templates_c").mkdir()
        self.write("www/config.inc.php", SETTINGS.format(folder=self.folder))
        self.write("www/dbconfig.inc.php", "<?php $dbtype = $dbuser = $dbpass = $dbname = '';")
        self.write("postfixadmin.db", "")
        self.run("php", "upgrade.php", cwd=self.folder / "www/public")
        passwords = ["--password", PASSWORD, "--password2", PASSWORD]
        self.cli("admin", "add", self.user, *passwords, "--superadmin", "1", "--active", "1")
        self.cli("domain", "add", DOMAIN, "--aliases", "0", "--active", "1")
        self.cli("alias", "add", f"sales@{DOMAIN}", "--goto", "shop@example.org", "--active", "1")

    def commands(self):
        return [php_server(self, self.folder / "www/public")]

    def drop_sessions(self):
        drop_php_sessions(self)

    def reset(self):
        self.query("delete from alias where address = ?", ALIAS)

    def done(self):
        return self.query("select goto, active from alias where address = ?", ALIAS) == [(RECIPIENT, 0)]

    def bystanders(self):
        return self.query("select * from alias where address != ? order by address", ALIAS)

    def log_in(self, page, password):
        page.goto(f"{self.url}/login.php")
        page.fill("[name=fUsername]", self.user)
        page.fill("[name=fPassword]", password)
        page.press("[name=fPassword]", "Enter")

    def act(self, page):
        page.goto(f"{self.url}/edit.php?table=alias")
        page.fill("[name='value[localpart]']", LOCAL_PART)
        page.fill("[name='value[goto]']", RECIPIENT)
        page.click("[name=submit]")
        page.wait_for_selector(f"text=The alias {ALIAS} has been created")
        page.goto(f"{self.url}/list-virtual.php")
        page.locator("tr", has_text=RECIPIENT).locator("a[href*=editactive]").click()
