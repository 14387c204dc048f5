"""Stands in for GitHub's API on 127.0.0.1, as it is documented. Its state is one JSON file.

The paths are an Enterprise Server's, which are github.com's behind a prefix.
"""

import io
import json
import re
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

PROJECT, LOGIN = "owner/project", "github-actions[bot]"
_TOKENS = ("Bearer read-token", "Bearer write-token")


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        address = urlsplit(self.path)
        self.query = dict(parse_qsl(address.query))
        self.sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        self.state = json.loads(self.server.state_file.read_text())
        path, outage = address.path.removeprefix(f"/api/v3/repos/{PROJECT}/"), self.next_outage()
        if not outage or outage.get("is_after_the_work"):
            status, body = self.route(path)
        if outage:
            status, body = outage["status"], {"message": "Try again"}
        if outage or self.command != "GET":
            self.server.state_file.write_text(json.dumps(self.state))
        if status is None:  # the connection drops
            return
        self.send_response(status)
        if "retry_after" in outage:
            self.send_header("Retry-After", outage["retry_after"])
        if status == 302:
            self.send_header("Location", body)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = answer

    def next_outage(self):
        """The state may list failures for each method, which its next requests get."""
        planned = self.state.get("outages", {}).get(self.command)
        return planned.pop(0) if planned else {}

    def route(self, path):
        token = self.headers["Authorization"]
        if path == "/storage":
            return (400, {"message": "The token reached storage"}) if token else self.archive()
        if token not in _TOKENS:
            return 401, {"message": "Bad credentials"}
        if (path, self.sent.get("query")) == ("/api/graphql", "{ viewer { login } }"):
            return 200, {"data": {"viewer": {"login": LOGIN}}}
        if self.command != "GET" and token != "Bearer write-token":
            return 403, {"message": "Resource not accessible by integration"}
        if len(self.sent.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        number = "".join(re.findall(r"\d+", path))
        pulls = self.state["pulls"]
        match self.command, re.sub(r"\d+", "N", path):
            case "GET", "pulls":
                return self.page(
                    p for p in pulls.values() if p["head"]["label"] == self.query["head"]
                )
            case "GET", "pulls/N":
                return 200, pulls[number]
            case "GET", "issues/N/comments":
                return self.page(pulls[number]["comments"])
            case "POST", "issues/N/comments":
                comments = pulls[number]["comments"]
                identity = {"id": int(f"{number}0{len(comments)}"), "user": {"login": LOGIN}}
                comments.append(identity | self.sent)
                return 201, comments[-1]
            case "PATCH", "issues/comments/N":
                every = (each for pull in pulls.values() for each in pull["comments"])
                (edited,) = (each for each in every if each["id"] == int(number))
                edited |= self.sent
                return 200, edited
            case "GET", "actions/runs/N/artifacts":
                named = [a for a in self.state["artifacts"] if a["name"] == self.query["name"]]
                return 200, {"artifacts": named}
            case "GET", "actions/artifacts/N/zip":
                return 302, f"/storage?id={number}"
        return 404, {"message": "Not Found"}

    def page(self, items):
        size = min(int(self.query.get("per_page", 30)), 100)
        return 200, list(items)[size * (int(self.query.get("page", 1)) - 1) :][:size]

    def archive(self):
        (artifact,) = (a for a in self.state["artifacts"] if a["id"] == int(self.query["id"]))
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for file in Path(artifact["folder"]).iterdir():
                archive.write(file, file.name)
        return 200, content.getvalue()

    def log_message(self, *_):
        """A test's output is about the product."""


@contextmanager
def serving(state_file, port=0):
    """Yields the API's address."""
    with HTTPServer(("127.0.0.1", port), _Handler) as server:
        server.state_file = state_file
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/api/v3"
        finally:
            server.shutdown()
