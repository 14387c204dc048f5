"""One repository's API on github.com or an Enterprise host."""

import os
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self
from urllib.parse import urlencode

import orjson
import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from orchestrator.errors import Error
from orchestrator.protocol.secrets import HIDDEN, redact

_CLOUD_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_SERVER_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
TOKEN_VARIABLES = _CLOUD_TOKENS + _SERVER_TOKENS
_PAGE_SIZE = 100  # the most that GitHub gives
_TIMEOUT_SECONDS = 60  # of silence; requests has no limit of its own
_RETRIES = 4  # enough to outlast a brief outage, without holding the job for long
_BACKOFF_SECONDS = 1  # so the waits are 0, 2, 4 and 8 s, unless GitHub names one
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
_LONGEST_WAIT_SECONDS = 120  # a secondary rate limit lasts a minute; the hourly one is not awaited
# A clone address in any of git's forms, or GH_REPO's [HOST/]OWNER/NAME.
_REPOSITORY = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?:.*@)?(?:(?P<host>[^/:]+)(?P<port>:\d+)?[/:])?"
    r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


class NoToken(Error):
    """No token is set. Comments are optional, so that is no fault in a job that only measures."""


class _AlreadyDone(Exception):
    """A request that seemed to fail has had its effect."""


class _Retry(Retry):
    RETRY_AFTER_STATUS_CODES = frozenset({403, 429})  # either may mean a rate limit

    def get_retry_after(self, response: Any) -> float | None:
        seconds = super().get_retry_after(response)
        return seconds and min(seconds, _LONGEST_WAIT_SECONDS)


class _Session(requests.Session):
    """A session that retries transient failures, unless `is_done` says that there is no need."""

    def __init__(self, is_done: Callable[[], bool]) -> None:
        class UnlessDone(_Retry):
            def increment(self, *arguments: Any, **keywords: Any) -> Self:
                if is_done():
                    raise _AlreadyDone
                return super().increment(*arguments, **keywords)

        super().__init__()
        retry = UnlessDone(
            total=_RETRIES,
            allowed_methods=None,
            status_forcelist=_TRANSIENT_STATUSES,
            backoff_factor=_BACKOFF_SECONDS,
            raise_on_status=False,
        )
        for scheme in ("https://", "http://"):
            self.mount(scheme, HTTPAdapter(max_retries=retry))
        # The machine's own authorities, which know an Enterprise Server's certificate.
        trusted = ssl.get_default_verify_paths()
        self.verify = trusted.cafile or trusted.capath or True

    def should_strip_auth(self, old_url: Any, new_url: Any) -> bool:
        """Drops the token on every redirect, since a download is sent on to other storage."""
        return True


@dataclass(frozen=True)
class GitHub:
    """A client for one repository. Paths are relative to its /repos/OWNER/NAME/."""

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

    def add_comment(self, path: str, body: str) -> None:
        """Posts a comment, and looks whether it is there before any retry.

        GitHub may answer 502 though it made the comment, and a second would never be edited.
        """

        def is_there() -> bool:
            return any(each["body"].strip() == body.strip() for each in self.get_all(path))

        with suppress(_AlreadyDone):
            self._request("POST", self._url(path), {"body": body}, is_there)

    def download(self, path: str) -> bytes:
        return self._request("GET", self._url(path))

    def login(self) -> str:
        """Names the token's account through GraphQL, as REST's /user refuses a workflow's token."""
        url = f"{self.api_url.removesuffix('/v3')}/graphql"
        answer = self._json("POST", url, {"query": "{ viewer { login } }"})
        if not answer.get("data"):
            raise Error(f"{url} did not name the token's account: {answer.get('errors')}")
        return str(answer["data"]["viewer"]["login"])

    def _url(self, path: str) -> str:
        return f"{self.api_url}/repos/{self.repository}/{path}"

    def _json(self, method: str, url: str, fields: dict[str, str] | None = None) -> Any:
        body = self._request(method, url, fields)
        try:
            return orjson.loads(body)
        except ValueError:
            raise Error(f"{method} {url} did not answer in JSON") from None

    def _request(
        self,
        method: str,
        url: str,
        fields: dict[str, str] | None = None,
        is_done: Callable[[], bool] = lambda: False,
    ) -> bytes:
        """Sends a request and returns the body of the answer. Any failure raises an `Error`."""
        headers = {"Accept": "application/vnd.github+json"}
        try:
            with _Session(is_done) as session:
                response = session.request(
                    method,
                    url,
                    json=fields,
                    headers=headers,
                    auth=self._authorize,
                    timeout=_TIMEOUT_SECONDS,
                )
        except (OSError, ValueError) as error:
            said = redact(str(error).replace(self.token, HIDDEN))
            raise Error(f"{method} {url} failed: {said}") from None
        if not response.ok:
            said = " ".join(response.content[:300].decode(errors="replace").split())
            raise Error(f"{method} {url} failed: HTTP {response.status_code} {said}")
        return response.content

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Adds the token. As a plain header, it would be replaced by a password in ~/.netrc."""
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request


def from_environment() -> GitHub:
    """Makes the client for this job's repository.

    GitHub Actions names its API. Elsewhere the variables mean what they do to `gh`.
    """
    address = _first_set("GH_REPO", "GITHUB_REPOSITORY", "BUILDKITE_REPO")
    if not (found := _REPOSITORY.fullmatch(address)):
        raise Error("cannot tell which repository this is. Set GH_REPO to [HOST/]OWNER/NAME.")
    api_url, token_names = _api_and_token_names(found)
    if not (token := _first_set(*token_names)):
        raise NoToken(f"{token_names[0]} is not set")
    return GitHub(api_url, found["name"], token)


def _api_and_token_names(address: re.Match[str]) -> tuple[str, tuple[str, ...]]:
    if named := _first_set("GITHUB_API_URL"):
        return named.rstrip("/"), TOKEN_VARIABLES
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
