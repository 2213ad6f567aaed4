"""Rewrite a page in ikiwiki, which commits it to Git."""

import uuid

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt

PERL_MODULES = Apt("libcgi-formbuilder-perl", "libcgi-session-perl", "libtimedate-perl")
TEXT = "The printer is on fire. Please send water."
MESSAGE = "Report the fire"
SETTINGS = """\
# IkiWiki::Setup::Yaml - YAML formatted setup file
wikiname: Office
srcdir: {folder}/source
destdir: {folder}/html
url: {url}
cgiurl: {url}/ikiwiki.cgi
cgi_wrapper: {folder}/html/ikiwiki.cgi
cgi_wrappermode: '0755'
rcs: git
gitorigin_branch: ''
disable_plugins: [openid, emailauth]
"""
SERVER = """\
server.modules = ("mod_cgi")
server.bind = "127.0.0.1"
server.port = {port}
server.document-root = "{folder}/html"
index-file.names = ("index.html")
mimetype.assign = (".html" => "text/html", ".css" => "text/css")
cgi.assign = (".cgi" => "")
"""
ADD_USER = """\
use IkiWiki; use IkiWiki::Setup; use IkiWiki::UserInfo;
%config = IkiWiki::defaultconfig();
IkiWiki::Setup::load("wiki.setup"); IkiWiki::loadplugins(); IkiWiki::checkconfig();
IkiWiki::userinfo_setall($ARGV[0], {regdate => time, email => ""});
IkiWiki::Plugin::passwordauth::setpassword(@ARGV);
"""


class Ikiwiki(Flow):
    name = "ikiwiki"
    app = "ikiwiki 3.20200202 (Perl)"
    port = 23050
    needs = (PERL_MODULES, Apt("ikiwiki", "gcc", "libc6-dev", "git", "lighttpd"))
    target = Target("POST", "/ikiwiki.cgi", "editcontent")
    typed = {"text": TEXT, "message": MESSAGE}

    def git(self, *arguments):
        return self.run("git", "-C", "source", *arguments)

    def commit(self, page, text):
        self.write(f"source/{page}.mdwn", text)
        self.git("add", f"{page}.mdwn")
        self.git("commit", "-m", f"Update {page}")

    def set_up(self):
        self.write("wiki.setup", SETTINGS.format(folder=self.folder, url=self.url))
        self.write("lighttpd.conf", SERVER.format(folder=self.folder, port=self.port))
        self.run("git", "init", "--initial-branch=master", "source")
        self.git("config", "user.name", "Wiki")
        self.git("config", "user.email", "wiki@example.test")
        self.commit("index", "See [[printer]].\n")
        self.commit("printer", "The printer works.\n")
        self.run("ikiwiki", "--setup", "wiki.setup")
        self.run("perl", "-e", ADD_USER, USER, PASSWORD)

    def commands(self):
        return [["/usr/sbin/lighttpd", "-D", "-f", "lighttpd.conf"]]

    def drop_sessions(self):
        (self.folder / "source/.ikiwiki/sessions.db").unlink(missing_ok=True)

    def reset(self):
        self.commit("printer", f"The printer works, says check {uuid.uuid4().hex[:4]}.\n")
        self.run("ikiwiki", "--setup", "wiki.setup", "--refresh")

    def done(self):
        is_saved = self.git("show", "HEAD:printer.mdwn").strip() == TEXT
        return is_saved and self.git("log", "-1", "--format=%an: %s").strip() == f"{USER}: {MESSAGE}"

    def bystanders(self):
        return [line for line in self.git("ls-tree", "-r", "HEAD").splitlines() if not line.endswith("\tprinter.mdwn")]

    def log_in(self, page, password):
        page.goto(f"{self.url}/printer/")
        page.get_by_role("link", name="Edit").click()
        page.fill("[name=name]", USER)
        page.fill("[name=password]", password)
        page.get_by_role("button", name="Login").click()

    def act(self, page):
        page.fill("[name=editcontent]", TEXT)
        page.fill("[name=editmessage]", MESSAGE)
        page.get_by_role("button", name="Save Page").click()
