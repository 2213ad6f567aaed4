"""Upload an object to an S3 server that checks AWS Signature Version 4. The secret key is never sent."""

import json
from contextlib import suppress

from ..flow import USER, ClientFlow, Target
from ..needs import Library, PyPI

MOTO = PyPI("moto", "moto[s3]>=5,<6", "flask", "flask-cors")
BUCKET, KEY, TEXT = "notes", "note.txt", "Printer is on fire"
POLICY = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}


class S3(ClientFlow):
    name = "s3"
    app = "moto 5 with signature checks; the client is boto3"
    port = 21160
    proxy_port = 21161
    needs = (MOTO, Library("boto3"))
    target = Target("PUT", KEY)
    typed = {"body": TEXT}
    secret_patterns = {"signature": r"Signature=(\w+)"}
    sources = {
        "header:authorization": "HMAC of the request with the secret key",
        "header:x-amz-date": "clock",
        "header:x-amz-content-sha256": "SHA-256 of the body",
        "header:amz-sdk-invocation-id": "a UUID made by the client",
    }

    def environment(self):
        # The three requests that make the account need no signature.
        return {"INITIAL_NO_AUTH_ACTION_COUNT": "3", "AWS_EC2_METADATA_DISABLED": "true"}

    def commands(self):
        return [[MOTO.bin("moto_server"), "--host", "127.0.0.1", "--port", self.port]]

    def client(self, service, password, proxies):
        import boto3
        from botocore.config import Config

        keys = {"aws_access_key_id": self.user, "aws_secret_access_key": password}
        config = Config(proxies=proxies, defaults_mode="legacy")
        return boto3.client(service, "us-east-1", endpoint_url=self.url, config=config, **keys)

    def prepare(self):
        """moto keeps nothing over a restart, so each start has new keys."""
        iam = self.client("iam", self.password, {})
        iam.create_user(UserName=USER)
        iam.put_user_policy(UserName=USER, PolicyName="all", PolicyDocument=json.dumps(POLICY))
        key = iam.create_access_key(UserName=USER)["AccessKey"]
        self.user, self.password = key["AccessKeyId"], key["SecretAccessKey"]
        self.s3 = self.client("s3", self.password, {})
        self.s3.create_bucket(Bucket=BUCKET)
        self.s3.put_object(Bucket=BUCKET, Key="other.txt", Body=b"Toner is low")

    def reset(self):
        self.s3.delete_object(Bucket=BUCKET, Key=KEY)

    def objects(self):
        keys = [entry["Key"] for entry in self.s3.list_objects(Bucket=BUCKET).get("Contents", [])]
        return {key: self.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}

    def done(self):
        return self.objects().get(KEY) == TEXT.encode()

    def bystanders(self):
        return {key: body for key, body in self.objects().items() if key != KEY}

    def run_client(self, password, proxy):
        s3 = self.client("s3", password, {"http": proxy})
        with suppress(s3.exceptions.ClientError):
            s3.put_object(Bucket=BUCKET, Key=KEY, Body=TEXT.encode())
