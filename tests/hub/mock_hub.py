"""A Hugging Face hub on the loopback interface, whose answers a test can spoil.

As on the real hub, a listing comes in pages, a small file is redirected within the hub, and a large one is
redirected to another origin, the storage host.
"""

import hashlib
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE_FILES = 4


def is_large(path):
    return path.endswith((".gguf", ".safetensors", ".bin"))


def git_sha1(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def checksum(path, content):
    return hashlib.sha256(content).hexdigest() if is_large(path) else git_sha1(content)


def tree_entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content), "oid": git_sha1(content)}
    if is_large(path):
        entry["lfs"] = {"oid": checksum(path, content), "size": len(content), "pointerSize": 134}
        entry["oid"] = git_sha1(entry["lfs"]["oid"].encode())
    return entry


@dataclass
class Repository:
    files: dict
    commit: str
    tree: list
    gated: bool = False
    private: bool = False


@dataclass
class Seen:
    host: str
    target: str
    authorization: str | None
    range: str | None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(OSError):  # clients are killed, and hang up, on purpose
            super().handle()

    def do_GET(self):
        self.server.hub.answer(self)

    do_HEAD = do_GET

    def reply(self, status, body=b"", headers=None, cut_at=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut_at])
        self.close_connection |= cut_at is not None

    def send_content(self, content, headers=None, cut_at=None):
        """Honours a Range header. `cut_at` counts the bytes of this response."""
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        ranged = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        self.reply(206 if start else 200, content[start:], {**ranged, **(headers or {})}, cut_at)


class MockHub:
    token = "hf_right"

    def __init__(self, tls=None):
        self.repositories = {}
        self.seen = []
        self.sent = []  # the path of each file whose content was asked for
        # By file path, or "api": what to do for each of the next requests, as `fault(handler, content)`.
        self.faults = {}
        self.redirects = True
        self.released = threading.Event()
        self.servers = []
        self.url = self.serve("hub", tls)
        self.storage_url = self.serve("storage", tls)

    def serve(self, host, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.host = self, host
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, name, files, **access):
        tree = [{"type": "directory", "path": "folder", "size": 0, "oid": "0" * 40}]
        tree += [tree_entry(path, content) for path, content in files.items()]
        self.repositories[name] = Repository(files, git_sha1(json.dumps(tree).encode()), tree, **access)
        return self.repositories[name]

    def hang_after(self, count):
        """A fault: sends some bytes, then nothing until `released` is set, and then hangs up."""

        def fault(handler, content):
            handler.send_content(content, cut_at=count)
            self.released.wait()

        return fault

    def answer(self, handler):
        authorization = handler.headers.get("Authorization")
        self.seen.append(Seen(handler.server.host, handler.path, authorization, handler.headers.get("Range")))
        address = urlsplit(handler.path)
        steps = unquote(address.path).split("/")[1:]
        route = steps.pop(0) if steps[0] in ("api", "content") else "resolve"
        org, repo, verb, _revision, *rest = steps[1:] if route == "api" else steps
        name, path = f"{org}/{repo}", "/".join(rest)
        repository = self.repositories.get(name)
        allowed = route == "content" or authorization == f"Bearer {self.token}"
        if route == "api" and self.faults.get("api"):
            self.faults["api"].pop(0)(handler, b"")
        elif repository is None or (repository.private and not allowed):
            handler.reply(404 if allowed else 401, b"{}", {"X-Error-Code": "RepoNotFound"} if allowed else {})
        elif verb == "revision":
            info = {"id": name, "sha": repository.commit, "gated": repository.gated and "manual"}
            handler.reply(200, json.dumps(info).encode())
        elif verb == "tree":
            self.send_page(handler, repository, address)
        elif repository.gated and not allowed:
            handler.reply(403 if authorization else 401, b"", {"X-Error-Code": "GatedRepo"})
        elif path not in repository.files:
            handler.reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": repository.commit})
        else:
            self.send_file(handler, name, path, redirect=route == "resolve" and self.redirects)

    def send_page(self, handler, repository, address):
        start = int(parse_qs(address.query).get("cursor", [0])[0])
        end = start + PAGE_FILES
        link = {"Link": f'<{self.url}{address.path}?cursor={end}>; rel="next"'} if end < len(repository.tree) else {}
        handler.reply(200, json.dumps(repository.tree[start:end]).encode(), link)

    def send_file(self, handler, name, path, redirect):
        repository = self.repositories[name]
        content = repository.files[path]
        entry = next(entry for entry in repository.tree if entry["path"] == path)
        etag = f'"{entry.get("lfs", entry)["oid"]}"'
        headers = {"X-Repo-Commit": repository.commit, "ETag": etag}
        target = quote(f"/content/{name}/resolve/{repository.commit}/{path}")
        if redirect and is_large(path):
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": len(content)}
            handler.reply(302, b"Found", {**headers, **linked, "Location": f"{self.storage_url}{target}?sign=secret"})
        elif redirect:
            handler.reply(307, b"Moved", {**headers, "Location": target})
        elif handler.command == "HEAD":
            handler.send_content(content, headers)
        else:
            self.sent.append(path)
            if self.faults.get(path):
                self.faults[path].pop(0)(handler, content)
            else:
                handler.send_content(content, headers)
