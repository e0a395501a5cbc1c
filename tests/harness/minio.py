"""MinIO, and a client to put things in it."""

import io
import itertools
import tarfile
from functools import cached_property
from pathlib import Path
from typing import Any, Mapping, Sequence

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.handlers import add_expect_header

from harness.conda import MINIO
from harness.product import Arg
from harness.server import Server

KEY_ID = "larder-test-id"
SECRET = "larder-test-secret"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


class Minio(Server):
    """With a `region`, it refuses requests that are signed for another."""

    def __init__(self, directory: Path, region: str = "") -> None:
        super().__init__(directory)
        self.region = region
        self.numbers = itertools.count()

    def command(self) -> Sequence[Arg]:
        return [MINIO.program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}",
                "--certs-dir", self.directory / "certs", self.directory / "data"]

    def variables(self) -> Mapping[str, str]:
        return {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off", "MINIO_CI_CD": "1", "MINIO_SITE_REGION": self.region,
                "HOME": str(self.directory)}

    def is_ready(self) -> bool:
        try:
            return super().is_ready() and bool(self.client.list_buckets())
        except (BotoCoreError, ClientError):
            return False

    @property
    def env(self) -> dict[str, str]:
        """What a user sets to reach it."""
        return {**KEYS, "AWS_ENDPOINT_URL": self.url}

    def client_for(self, service: str) -> Any:
        return boto3.client(service, endpoint_url=self.url, region_name=self.region or "us-east-1",
                            aws_access_key_id=KEY_ID, aws_secret_access_key=SECRET,
                            config=Config(proxies={}, read_timeout=600,
                                          s3={"addressing_style": "path"}))

    @cached_property
    def client(self) -> Any:
        client = self.client_for("s3")
        # After an empty PUT with "Expect: 100-continue", the next request stalls for 30 seconds.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        return client

    def new_bucket(self, objects: Mapping[str, bytes]) -> str:
        bucket = f"bucket-{next(self.numbers)}"
        self.client.create_bucket(Bucket=bucket)
        if len(objects) > 100:
            self._put_many(bucket, objects)
        else:
            for key, content in objects.items():
                self.client.put_object(Bucket=bucket, Key=key, Body=content)
        return bucket

    def _put_many(self, bucket: str, objects: Mapping[str, bytes]) -> None:
        """MinIO unpacks a tar by itself, which is many times faster."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for key, content in objects.items():
                member = tarfile.TarInfo(key)
                member.size, member.mtime = len(content), 1_700_000_000
                tar.addfile(member, io.BytesIO(content))
        self.client.put_object(Bucket=bucket, Key="all.tar", Body=packed.getvalue(),
                               Metadata={"snowball-auto-extract": "true"})
