"""Change a person's telephone number in phpLDAPadmin."""

import uuid

from ..flow import USER, Flow, Target
from ..needs import Apt
from ..stacks import PHP, drop_php_sessions, php_server
from ..system import LOOPBACK

LDAP_PORT = 24031
LDAP_URL = f"ldap://{LOOPBACK}:{LDAP_PORT}"
BASE = "dc=example,dc=test"
ADMIN = f"cn={USER},{BASE}"
PERSON = f"cn=Front Desk,{BASE}"
# The app refuses a password that has "&" in it.
PASSWORD = "Zebra-Quilt7!plum+Fig"
NUMBER = "+1 202 555 0147"
SLAPD = f"""\
include /etc/ldap/schema/core.schema
modulepath /usr/lib/ldap
moduleload back_mdb
database mdb
directory directory
suffix "{BASE}"
rootdn "{ADMIN}"
rootpw "{PASSWORD}"
"""
ENTRIES = f"""\
dn: {BASE}
objectClass: dcObject
objectClass: organization
o: Example

dn: {PERSON}
objectClass: person
sn: Desk

dn: cn=Post Room,{BASE}
objectClass: person
sn: Room
telephoneNumber: +1 202 555 0199
"""
SETTINGS = f"""\
<?php
$config->custom->appearance['hide_template_warning'] = true;
$config->custom->appearance['disable_default_template'] = false;
$config->custom->appearance['custom_templates_only'] = true;
$servers = new Datastore();
$servers->newServer('ldap_pla');
$servers->setValue('server', 'host', '{LDAP_URL}');
$servers->setValue('server', 'base', ['{BASE}']);
$servers->setValue('login', 'auth_type', 'session');
"""


class PhpLdapAdmin(Flow):
    name = "phpldapadmin"
    app = "phpLDAPadmin 1.2.6 (PHP)"
    port = 24030
    other_ports = (LDAP_PORT,)
    needs = (PHP, Apt("phpldapadmin", "slapd", "ldap-utils"))
    user = ADMIN
    password = PASSWORD
    target = Target("POST", "/cmd.php", "new_values")
    typed = {"telephone number": NUMBER}

    def set_up(self):
        self.run("cp", "-rL", "/usr/share/phpldapadmin", "www")
        self.write("www/config/config.php", SETTINGS)
        self.write("slapd.conf", SLAPD)
        (self.folder / "directory").mkdir()
        self.run("/usr/sbin/slapadd", "-f", "slapd.conf", input=ENTRIES)

    def commands(self):
        slapd = ["/usr/sbin/slapd", "-d", "0", "-f", "slapd.conf", "-h", LDAP_URL]
        return [slapd, php_server(self, self.folder / "www/htdocs")]

    def drop_sessions(self):
        drop_php_sessions(self)

    def ldap(self, tool, *arguments, **options):
        return self.run(tool, "-x", "-H", LDAP_URL, "-D", ADMIN, "-w", PASSWORD, *arguments, **options)

    def reset(self):
        change = [f"dn: {PERSON}", "changetype: modify", "replace: telephoneNumber", "telephoneNumber: +1 202 555 0100"]
        change += ["-", "replace: description", f"description: Room {uuid.uuid4().hex[:4]}"]
        self.ldap("ldapmodify", input="\n".join(change) + "\n")

    def directory(self, base):
        return self.ldap("ldapsearch", "-LLL", "-b", base).splitlines()

    def done(self):
        return f"telephoneNumber: {NUMBER}" in self.directory(PERSON)

    def bystanders(self):
        person = [line for line in self.directory(PERSON) if not line.startswith("telephoneNumber")]
        return sorted(person), self.ldap("ldapsearch", "-LLL", "-b", BASE, "(!(sn=Desk))")

    def log_in(self, page, password):
        page.goto(self.url)
        page.get_by_role("link", name="login").first.click()
        page.fill("#login", ADMIN)
        page.fill("#password", password)
        page.get_by_role("button", name="Authenticate").click()

    def act(self, page):
        page.get_by_role("img", name="+-").first.click()
        page.get_by_role("link", name="cn=Front Desk").click()
        page.fill("#new_values_telephonenumber_0", NUMBER)
        page.get_by_role("button", name="Update Object").click()
        page.wait_for_selector("text=Do you want to make these changes?")
        page.get_by_role("button", name="Update Object").click()
