"""Create a bucket in MinIO's console, then turn on its versioning."""

from ..flow import PASSWORD, USER, Flow, Target
from ..needs import Conda
from ..system import LOOPBACK

MINIO = Conda("minio", "minio-server=2025.01.20")
BUCKET = "print-jobs"
OTHER_BUCKET = "invoices"
S3_PORT = 23081
LIST_DELAY_SECONDS = 5


class MinIO(Flow):
    name = "minio"
    app = "MinIO 2025-01-20 (Go)"
    port = 23080
    other_ports = (S3_PORT,)
    needs = (MINIO,)
    target = Target("PUT", "/versioning$")
    typed = {"bucket": BUCKET}

    def environment(self):
        return {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER_LOGIN_ANIMATION": "off",
        }

    def commands(self):
        addresses = ["--address", f"{LOOPBACK}:{S3_PORT}", "--console-address", f"{LOOPBACK}:{self.port}"]
        return [[MINIO.bin("minio"), "server", *addresses, self.folder / "data"]]

    def prepare(self):
        login = self.http("POST", "/api/v1/login", json={"accessKey": USER, "secretKey": PASSWORD})
        self.cookies = dict(login.cookies)

    def api(self, method, path, **options):
        return self.http(method, f"/api/v1/buckets{path}", cookies=self.cookies, **options)

    def buckets(self):
        return [bucket["name"] for bucket in self.api("GET", "").json()["buckets"] or []]

    def is_versioned(self, bucket):
        return self.api("GET", f"/{bucket}/versioning").json().get("status") == "Enabled"

    def reset(self):
        for bucket in self.buckets():
            self.api("DELETE", f"/{bucket}")
        self.api("POST", "", json={"name": OTHER_BUCKET})

    def done(self):
        return BUCKET in self.buckets() and self.is_versioned(BUCKET)

    def bystanders(self):
        return {bucket: self.is_versioned(bucket) for bucket in self.buckets() if bucket != BUCKET}

    def log_in(self, page, password):
        page.goto(f"{self.url}/login")
        page.fill("#accessKey", USER)
        page.fill("#secretKey", password)
        page.click("#do-login")

    def act(self, page):
        page.goto(f"{self.url}/buckets/add-bucket")
        page.fill("#bucket-name", BUCKET)
        page.click("#create-bucket")
        # The list can be some seconds out of date.
        page.wait_for_selector("#refresh-buckets")
        page.wait_for_timeout(LIST_DELAY_SECONDS * 1000)
        page.click("#refresh-buckets")
        page.click(f"#manageBucket-{BUCKET}")
        page.get_by_text("Unversioned").locator("xpath=ancestor::*[.//button][1]").get_by_role("button").click()
        page.click("#activateVersioning-switch")
        page.click("#saveTag")
