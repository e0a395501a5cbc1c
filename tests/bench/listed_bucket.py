"""A stand-in for S3 that lists millions of objects, which a real server takes hours to load."""

import bisect
import hashlib
import time
from typing import Mapping

from harness.mock_store import MockStore, Reply, Request, error

UPLOAD_START = 1_700_000_000
UPLOAD_SECONDS = 24 * 3600


class ListedBucket(MockStore):
    """Its objects have sizes and no bytes. Their keys must need no escaping in XML or in a URL."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.keys = sorted(sizes)
        # These are made beforehand, so that a listing waits for the server as little as it can.
        self.elements = [self._element(key, sizes[key]) for key in self.keys]

    def resize(self, key: str, size: int) -> None:
        self.elements[bisect.bisect_left(self.keys, key)] = self._element(key, size)

    @staticmethod
    def _element(key: str, size: int) -> str:
        """As on S3, the ETag is an MD5, and the time is in whole seconds."""
        etag = hashlib.md5(f"{key} {size}".encode()).hexdigest()
        modified = time.gmtime(UPLOAD_START + int(etag, 16) % UPLOAD_SECONDS)
        return (f"<Contents><Key>{key}</Key><Size>{size}</Size><ETag>&quot;{etag}&quot;</ETag>"
                f"<LastModified>{time.strftime('%Y-%m-%dT%H:%M:%S.000Z', modified)}</LastModified>"
                "</Contents>")

    def answer(self, request: Request) -> Reply:
        query = request.query
        if request.key or query.get("prefix") or query.get("delimiter"):
            return error(501, "NotImplemented")
        after = query.get("continuation-token", query.get("start-after", ""))
        first = bisect.bisect_right(self.keys, after)
        end = first + min(self.page_size, int(query.get("max-keys", self.page_size)))
        ending = "<IsTruncated>false</IsTruncated>"
        if end < len(self.keys):
            ending = ("<IsTruncated>true</IsTruncated>"
                      f"<NextContinuationToken>{self.keys[end - 1]}</NextContinuationToken>")
        return Reply(200, f"<ListBucketResult>{''.join(self.elements[first:end])}{ending}"
                          "</ListBucketResult>".encode())
