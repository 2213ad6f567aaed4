"""Add a channel to a network in ZNC's web settings."""

import hashlib
import os
import re

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt

CHANNEL = "#printers"
SALT = "5c1d2b7e9a"
# The networks have no servers, so ZNC connects to nothing.
SETTINGS = """\
Version = 1.8.2
LoadModule = webadmin
AnonIPLimit = 0
<Listener web>
    Host = 127.0.0.1
    Port = {port}
    IPv6 = false
    AllowIRC = false
</Listener>
<User {user}>
    Pass = sha256#{digest}#{salt}#
    MaxNetworks = 5
    <Network home>
    </Network>
    <Network office>
        <Chan #lobby>
        </Chan>
    </Network>
</User>
"""


class Znc(Flow):
    name = "znc"
    app = "ZNC 1.8 (C++)"
    port = 24050
    needs = (Apt("znc"),)
    target = Target("POST", "/webadmin/addchan")
    typed = {"channel": CHANNEL}

    def set_up(self):
        digest = hashlib.sha256(f"{PASSWORD}{SALT}".encode()).hexdigest()
        self.write("data/configs/znc.conf", SETTINGS.format(port=self.port, user=USER, digest=digest, salt=SALT))
        if os.geteuid() == 0:
            self.run("chown", "-R", "nobody", "data")

    def commands(self):
        server = ["znc", "--foreground", "--datadir", self.folder / "data"]
        if os.geteuid() == 0:  # as root it would wait for 30 seconds
            server = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *server]
        return [server]

    def channels(self):
        settings = (self.folder / "data/configs/znc.conf").read_text()
        networks = re.findall(r"<Network (\w+)>(.*?)</Network>", settings, re.DOTALL)
        return [(network, channel) for network, text in networks for channel in re.findall("<Chan (.+)>", text)]

    def reset(self):
        for network, channel in self.channels():
            if channel == CHANNEL:
                query = {"user": USER, "network": network, "name": channel}
                self.http("GET", "/mods/global/webadmin/delchan", params=query, auth=(USER, PASSWORD))

    def done(self):
        return ("office", CHANNEL) in self.channels()

    def bystanders(self):
        return [entry for entry in self.channels() if entry != ("office", CHANNEL)]

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("[name=user]", USER)
        page.fill("[name=pass]", password)
        page.press("[name=pass]", "Enter")

    def act(self, page):
        page.get_by_role("link", name="Your Settings").click()
        page.click("a[href*=editnetwork][href*=office]")
        page.click("a[href*=addchan]")
        page.fill("[name=name]", CHANNEL)
        page.get_by_role("button", name="Add Channel and return").click()
