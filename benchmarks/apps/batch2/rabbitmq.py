"""Add a queue in RabbitMQ's management pages, then publish a message to it."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Apt
from ..system import LOOPBACK

QUEUE = "print-jobs"
OTHER_QUEUE = "orders"
MESSAGE = "Printer is on fire"
EPMD_PORT = 23061
DISTRIBUTION_PORT = 23062
SETTINGS = """\
listeners.tcp = none
distribution.listener.interface = 127.0.0.1
management.tcp.ip = 127.0.0.1
management.tcp.port = {port}
default_user = {user}
default_pass = {password}
"""


class RabbitMQ(Flow):
    name = "rabbitmq"
    app = "RabbitMQ 3.10 (Erlang)"
    port = 23060
    other_ports = (EPMD_PORT,)
    needs = (Apt("rabbitmq-server"),)
    target = Target("POST", "/publish$")
    typed = {"queue": QUEUE, "message": MESSAGE}

    def environment(self):
        return {
            "HOME": str(self.folder),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(EPMD_PORT),
            "RABBITMQ_DIST_PORT": str(DISTRIBUTION_PORT),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "logs"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }

    def set_up(self):
        self.write("rabbitmq.conf", SETTINGS.format(port=self.port, user=USER, password=PASSWORD))
        self.write("plugins", "[rabbitmq_management].\n")

    def commands(self):
        # Erlang would otherwise start epmd as a daemon, which outlives the server.
        return [["epmd"], ["/usr/lib/rabbitmq/bin/rabbitmq-server"]]

    def api(self, method, path, **options):
        return self.http(method, f"/api/queues/%2F{path}", auth=(USER, PASSWORD), **options)

    def queues(self):
        return [queue["name"] for queue in self.api("GET", "").json()]

    def messages(self, queue):
        peek = {"count": 10, "ackmode": "ack_requeue_true", "encoding": "auto"}
        return [message["payload"] for message in self.api("POST", f"/{queue}/get", json=peek).json()]

    def reset(self):
        self.api("PUT", f"/{OTHER_QUEUE}", json={"durable": True})
        if QUEUE in self.queues():
            self.api("DELETE", f"/{QUEUE}")

    def done(self):
        return QUEUE in self.queues() and self.messages(QUEUE) == [MESSAGE]

    def bystanders(self):
        return {queue: self.messages(queue) for queue in self.queues() if queue != QUEUE}

    def log_in(self, page, password):
        page.goto(self.url)
        page.fill("[name=username]", USER)
        page.fill("[name=password]", password)
        page.get_by_role("button", name="Login").click()

    def act(self, page):
        page.get_by_role("link", name="Queues", exact=True).click()
        page.get_by_text("Add a new queue").click()
        page.fill("form [name=name]", QUEUE)
        page.get_by_role("button", name="Add queue").click()
        page.get_by_role("link", name=QUEUE).click()
        page.get_by_role("heading", name="Publish message").click()
        page.fill("[name=payload]", MESSAGE)
        page.get_by_role("button", name="Publish message").click()
