"""Which files count as installed, as the user's and as the project's."""

import os

import pytest

from orchestrator.worker import user_code
from orchestrator.worker.loading import imports

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    for folder in ("target/lib-1.0.dist-info", "project/vendor/lib-1.0.dist-info", "sibling"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "eggs.zip").touch()
    entries = ("target", "project/vendor", "sibling", "missing", "eggs.zip")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(tmp_path / each) for each in entries))
    monkeypatch.setattr(imports, "project_root", str(tmp_path / "project"))
    user_code._target_folders.cache_clear()
    yield
    user_code._target_folders.cache_clear()


@pytest.mark.parametrize(
    ("file", "installed_path", "is_users", "is_projects"),
    [
        ("project/ops.py", None, True, True),
        ("project/.venv/lib/site-packages/lib/ops.py", "lib/ops.py", True, False),
        ("dist-packages/torch/nn.py", "torch/nn.py", False, False),
        ("target/lib/ops.py", "lib/ops.py", True, False),
        ("target/triton/testing.py", "triton/testing.py", False, False),
        ("target-two/ops.py", None, True, True),
        ("project/vendor/lib/ops.py", None, True, True),
        ("sibling/ops.py", None, True, True),
    ],
)
def test_whose_a_file_is(tmp_path, file, installed_path, is_users, is_projects):
    path = str(tmp_path / file)
    assert user_code.installed_path(path) == installed_path
    assert (user_code.is_users(path), user_code.is_projects(path)) == (is_users, is_projects)
