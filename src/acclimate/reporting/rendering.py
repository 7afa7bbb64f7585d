"""`report.html`: one page that asks nothing of the network. Its words are in the templates under `assets`."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.data.messages import count
from acclimate.reporting import charts
from acclimate.reporting.evidence import printable
from acclimate.reporting.outcome import Outcome


def render(outcome: Outcome, name: str) -> str:
    style, script = (
        (files("acclimate.reporting") / "assets" / name).read_text(encoding="utf-8") for name in ("page.css", "page.js")
    )
    page = _templates().get_template("page.html")
    # The page's policy lets no other script run than the one with this digest.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"run_name": name, "config": outcome.config, "summary": outcome.summary, "evidence": outcome.evidence}
    return printable(page.render(run=outcome, **parts, style=style, script=script, script_digest=digest))


@cache
def _templates() -> Environment:
    loader = PackageLoader("acclimate.reporting", "assets")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals |= {"charts": charts, "count": count}
    templates.filters |= {"score": "{:.1f}".format, "difference": _difference, "duration": _duration}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _difference(points: float) -> str:
    return f"{points:+.1f}".replace("-", "\N{MINUS SIGN}") if round(points, 1) else "0.0"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return count(round(seconds), "second")
    return f"{seconds / 60:.1f} minutes" if seconds < 2 * 3600 else f"{seconds / 3600:.1f} hours"
