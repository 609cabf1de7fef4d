"""Stores for tests, on the loopback address: a web server with delays and faults, and moto's S3."""

import contextlib
import html
import http.server
import os
import random
import socket
import string
import threading
import time
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

FAULTS = ("503", "429", "500", "reset", "short")  # a fault may also be any other status, or "stall"


class WebServer:
    """Serves a folder, with ranges, ETags and pages of links. Its attributes may be changed while it runs.

    Attributes:
        latency: the seconds before each reply.
        failure_rate: the share of requests that get one of FAULTS.
        planned: faults for the next requests, in order. None lets one through.
        refused: the status for each path that is never served.
        moved_to: if it is set, every request is redirected to that server's URL.
        heard: the whole first line and the headers of each request so far.
        edit: a function of bytes, through which each page of links, Content-Range and ETag passes.
        query: if it is set, requests without this query get 403.
        requests: the path and the Range header of each request so far.
    """

    def __init__(self, root, latency=0.0, failure_rate=0.0):
        self.root = Path(root)
        self.latency = latency
        self.failure_rate = failure_rate
        self.planned = []
        self.refused = {}
        self.moved_to = None
        self.heard = []
        self.edit = bytes
        self.query = None
        self.has_ranges = True
        self.has_listings = True
        self.requests = []
        self.bytes_sent = 0
        self.fault_count = 0
        self.port = 0
        self._random = random.Random(0)
        self._lock = threading.Lock()
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.owner = self
        self._server.connections = set()
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        """Stop listening, and cut every connection."""
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def restart(self, seconds=0.3):
        self.stop()
        time.sleep(seconds)
        self.start()

    def next_fault(self):
        with self._lock:
            fault = self.planned.pop(0) if self.planned else None
            if fault is None and self._random.random() < self.failure_rate:
                fault = self._random.choice(FAULTS)
            self.fault_count += fault is not None
            return fault

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        """Clients hang up whenever they have read enough."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def reply(self, status, length=0, **headers):
        self.send_response_only(status)
        for name, value in {"Content_Length": length, **headers}.items():
            if name in ("Content_Range", "ETag"):
                value = quote(self.server.owner.edit(value.encode()), safe=string.punctuation + " ")
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def do_GET(self):
        owner = self.server.owner
        parts = urlsplit(self.path)
        name = unquote(parts.path).lstrip("/")
        if parts.query.startswith("file="):  # as a script that serves many files from one path
            name = unquote(parts.query.removeprefix("file="))
        owner.requests.append((name, self.headers["Range"]))
        owner.heard.append(f"{self.requestline}\n{self.headers}")
        fault = owner.next_fault()
        time.sleep(30 if fault == "stall" else owner.latency)
        path = owner.root / name
        if fault in ("reset", "stall"):
            self.close_connection = True
        elif fault and fault.isdigit():
            self.reply(int(fault))
        elif owner.moved_to:
            self.reply(302, Location=owner.moved_to + parts.path)
        elif name in owner.refused or owner.query not in (None, parts.query) or ".." in path.parts:
            self.reply(owner.refused.get(name, 403))
        elif path.is_file() and not name.endswith("/"):
            self.send_file(path, is_cut=fault == "short")
        elif not path.is_dir() or not owner.has_listings:
            self.reply(404)
        elif not parts.path.endswith("/"):
            self.reply(301, Location=f"{parts.path}/")
        else:
            names = [entry.name + "/" * entry.is_dir() for entry in path.iterdir()]
            page = "".join(f'<a href="{quote(name)}">{html.escape(name)}</a>\n' for name in names).encode()
            page = owner.edit(page)
            self.reply(200, len(page), Content_Type="text/html")
            self.wfile.write(page)

    def send_file(self, path, is_cut):
        owner = self.server.owner
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            size = status.st_size
            tag = f'"{status.st_mtime_ns:x}-{size:x}"'
            start, end = 0, size
            if self.headers["Range"] and owner.has_ranges:
                first, last = self.headers["Range"].removeprefix("bytes=").split("-")
                start, end = int(first), min(int(last or size) + 1, size)
                if start >= size:
                    return self.reply(416, Content_Range=f"bytes */{size}", ETag=tag)
                self.reply(206, end - start, Content_Range=f"bytes {start}-{end - 1}/{size}", ETag=tag)
            else:
                self.reply(200, size, ETag=tag)
            count = (end - start) // 2 if is_cut else end - start
            self.close_connection = is_cut
            owner.bytes_sent += count
            if count:
                self.connection.sendfile(file, start, count)


class S3Server:
    """moto's S3. `options` are the `storage_options` that reach it."""

    def __init__(self):
        import logging

        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self._server.start()
        self.options = {
            "key": "test-access-key",
            "secret": "test-secret-key",
            "endpoint_url": f"http://127.0.0.1:{self._server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "us-east-1"},
        }
        self._bucket_count = 0

    @property
    def file_system(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def upload(self, folder=None):
        """Make a new bucket, with a copy of a folder's files. Returns its URL."""
        self._bucket_count += 1
        bucket = f"bucket-{self._bucket_count}"
        self.file_system.call_s3("create_bucket", Bucket=bucket)
        files = [path for path in Path(folder).rglob("*") if path.is_file()] if folder else []
        self.file_system.pipe({f"{bucket}/{path.relative_to(folder)}": path.read_bytes() for path in files})
        return f"s3://{bucket}"

    def stop(self):
        self._server.stop()


def look_nowhere_else(monkeypatch):
    """Keep botocore from the user's own settings and files, from proxies, and from a cloud's metadata address."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setattr("fsspec.config.conf", {})


def quiet_ray(home):
    """The environment variables with which a local Ray listens only on loopback, and calls nobody."""
    # With no such file, Ray asks the clouds' metadata addresses where it is, even if it is to report nothing.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
