"""Runs at the start of each Python process that a script starts, to notice its calls of a timer."""

import os
import runpy
import sys
from importlib import machinery

_FOLDER = os.path.dirname(__file__)
sys.path[:] = [each for each in sys.path if each != _FOLDER]

if sys.executable == os.environ.get("ORCHESTRATOR_SCRIPT_PYTHON"):
    _boot = runpy.run_path(os.path.join(os.path.dirname(os.path.dirname(_FOLDER)), "boot.py"))
    sys.meta_path.insert(0, _boot["OwnModules"])
    from orchestrator.worker.scripts import child_processes

    child_processes.watch_this_child()

# The environment's own sitecustomize, which this file hides, still runs.
if (_hidden := machinery.PathFinder.find_spec("sitecustomize")) and _hidden.origin:
    runpy.run_path(_hidden.origin, run_name="sitecustomize")
