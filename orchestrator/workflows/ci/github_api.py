"""One repository's API on github.com or an Enterprise host, through the standard library alone."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from orchestrator.errors import Error

_CLOUD_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_SERVER_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_PAGE_SIZE = 100  # the most that GitHub gives
_TIMEOUT_SECONDS = 60
# A clone address in any of git's forms, or GH_REPO's [HOST/]OWNER/NAME.
_REPOSITORY = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?:[^/@]*@)?(?:(?P<host>[^/:]+)(?P<port>:\d+)?[/:])?"
    r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


class NoToken(Error):
    """Comments are optional, so this is no fault in a job that only measures."""


@dataclass(frozen=True)
class GitHub:
    api_url: str
    repository: str  # OWNER/NAME
    token: str = field(repr=False)

    def get(self, path: str, **query: str | int) -> Any:
        return self._json("GET", self._url(path) + (f"?{urlencode(query)}" if query else ""))

    def get_all(self, path: str, **query: str) -> Iterator[Any]:
        for page in count(1):
            items = self.get(path, **query, per_page=_PAGE_SIZE, page=page)
            yield from items
            if len(items) < _PAGE_SIZE:
                return

    def send(self, method: str, path: str, **fields: str) -> None:
        self._json(method, self._url(path), fields)

    def download(self, path: str) -> bytes:
        return self._request("GET", self._url(path))

    def login(self) -> str:
        """The token's account. REST's /user refuses the token of a workflow or an app."""
        url = f"{self.api_url.removesuffix('/v3')}/graphql"
        answer = self._json("POST", url, {"query": "{ viewer { login } }"})
        if not answer.get("data"):
            raise Error(f"{url} did not name the token's account: {answer.get('errors')}")
        return str(answer["data"]["viewer"]["login"])

    def _url(self, path: str) -> str:
        return f"{self.api_url}/repos/{self.repository}/{path}"

    def _json(self, method: str, url: str, fields: dict[str, str] | None = None) -> Any:
        body = self._request(method, url, json.dumps(fields).encode() if fields else None)
        try:
            return json.loads(body)
        except ValueError:
            raise Error(f"{method} {url} did not answer in JSON") from None

    def _request(self, method: str, url: str, body: bytes | None = None) -> bytes:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        try:
            request = Request(url, body, headers, method=method)
            # A download is redirected to a storage host, which must not see the token.
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return bytes(response.read())
        except HTTPError as error:
            said = " ".join(error.read(300).decode(errors="replace").split())
            raise Error(f"{method} {url} failed: HTTP {error.code} {said}") from None
        except (OSError, HTTPException, ValueError) as error:
            raise Error(f"{method} {url} failed: {error}") from None


def from_environment() -> GitHub:
    """GitHub Actions names its API. Elsewhere the variables mean what they do to `gh`."""
    address = _first_set("GH_REPO", "GITHUB_REPOSITORY", "BUILDKITE_REPO")
    if not (found := _REPOSITORY.fullmatch(address)):
        raise Error("cannot tell which repository this is. Set GH_REPO to [HOST/]OWNER/NAME.")
    api_url, token_names = _api_and_token_names(found)
    if not (token := _first_set(*token_names)):
        raise NoToken(f"{token_names[0]} is not set")
    return GitHub(api_url, found["name"], token)


def _api_and_token_names(address: re.Match[str]) -> tuple[str, tuple[str, ...]]:
    if named := _first_set("GITHUB_API_URL"):
        return named.rstrip("/"), _CLOUD_TOKENS + _SERVER_TOKENS
    host = (address["host"] or _first_set("GH_HOST") or "github.com").lower()
    if f".{host}".endswith(".github.com"):  # such as ssh.github.com
        return "https://api.github.com", _CLOUD_TOKENS
    if host.endswith(".ghe.com"):
        return f"https://api.{host}", _CLOUD_TOKENS
    port = address["port"] if address["port"] and address["scheme"] in (None, "https") else ""
    # Any other host might not be GitHub's, so it never gets a token that is meant for github.com.
    return f"https://{host}{port}/api/v3", _SERVER_TOKENS


def _first_set(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
