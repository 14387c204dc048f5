"""Catches two sides that ran the same code, which would otherwise read as unchanged.

A side may use a file from outside its checkout, or do without one that was never built there, only
if nothing that the file is made from differs between the sides. docs/methods.md has the rules.

`guard` decides. For a file that was loaded it asks `provenance`, and for one that was missed,
`fallbacks`. Both ask `build_inputs` which changed files a built file is made from.
"""

from orchestrator.workflows.live.import_guard.environments import refuse_like_environments
from orchestrator.workflows.live.import_guard.errors import SuiteDoesNotFit, WrongCode
from orchestrator.workflows.live.import_guard.guard import ImportGuard

__all__ = ["ImportGuard", "SuiteDoesNotFit", "WrongCode", "refuse_like_environments"]
