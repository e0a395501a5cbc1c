"""`rclone serve s3`, which keeps to the protocol only loosely."""

from pathlib import Path
from typing import Mapping, Sequence

from harness.conda import RCLONE
from harness.minio import KEY_ID, KEYS, SECRET
from harness.product import Arg
from harness.server import Server


class RcloneS3(Server):
    """Each directory in `root` is a bucket."""

    def __init__(self, directory: Path, root: Path) -> None:
        super().__init__(directory)
        self.root = root
        self.env = {**KEYS, "AWS_ENDPOINT_URL": self.url}

    def command(self) -> Sequence[Arg]:
        return [RCLONE.program("rclone"), "serve", "s3", "--addr", f"127.0.0.1:{self.port}",
                "--auth-key", f"{KEY_ID},{SECRET}", self.root]

    def variables(self) -> Mapping[str, str]:
        return {"HOME": str(self.directory), "RCLONE_CONFIG": str(self.directory / "rclone.conf")}
