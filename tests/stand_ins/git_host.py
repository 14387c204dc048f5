"""Serves a folder of private repositories on 127.0.0.1, by git's HTTP backend and LFS's API."""

import base64
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "plain-looking-words"
AUTHORIZATION = "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
_SETTINGS = ("uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant", "http.receivepack")


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body, address = self.body(), urlsplit(self.path)
        path = unquote(address.path)
        if self.headers["Authorization"] != AUTHORIZATION:
            return self.reply(401, {"WWW-Authenticate": 'Basic realm="git"'})
        self.server.requests.append(path)
        repository, is_lfs, name = path.partition("/info/lfs/objects/")
        if not is_lfs:
            return self.backend(path, address.query, body)
        if name != "batch":
            file = f"{repository[1:]}/lfs/objects/{name[:2]}/{name[2:4]}/{name}"
            return self.reply(200, {}, (self.server.folder / file).read_bytes())
        objects = json.loads(body)["objects"]
        for each in objects:
            link = f"http://{self.headers['Host']}{address.path.removesuffix('batch')}{each['oid']}"
            each["actions"] = {"download": {"href": link}}
        listing = json.dumps({"objects": objects}).encode()
        return self.reply(200, {"Content-Type": "application/vnd.git-lfs+json"}, listing)

    do_GET = do_POST = answer

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def backend(self, path, query, body):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        command = ["git", *(word for each in _SETTINGS for word in ("-c", each)), "http-backend"]
        output = subprocess.run(command, input=body, env=variables, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200")[:3]), headers, content)

    def reply(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """A test's output is about the product."""


@contextmanager
def hosting(folder):
    """Yields the server. It has its `url`, and the paths of the `requests` that it has answered."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.requests = folder, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
