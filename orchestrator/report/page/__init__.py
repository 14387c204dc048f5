"""The report: one HTML file that holds its data, its scripts and the chart library."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files

import jinja2
import orjson
from plotly.offline import get_plotlyjs

_ASSETS = files(__name__) / "assets"
_SHARED_SCRIPTS = (
    "basics.js",
    "search.js",
    "state.js",
    "place.js",
    "navigation.js",
    "charts.js",
    "lists.js",
)


def render(content: Mapping[str, object], title: str) -> str:
    """Gives the page's HTML. Its security policy lets only its own two scripts run."""
    views = sorted(f"views/{each.name}" for each in (_ASSETS / "views").iterdir())
    scripts = [*_SHARED_SCRIPTS, *views, "heading.js", "main.js"]
    script = "\n".join(map(_asset, scripts))
    library = get_plotlyjs()
    template = jinja2.Environment(autoescape=True).from_string(_asset("page.html"))
    return template.render(
        title=title,
        style=_asset("page.css"),
        # With no "<" left, no text in the data can end its element.
        content=orjson.dumps(content).decode().replace("<", r"\u003c"),
        library=library,
        script=script,
        allowed_scripts=" ".join(map(_policy_hash, (library, script))),
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _policy_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
