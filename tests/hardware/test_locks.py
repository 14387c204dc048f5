"""The queue for a GPU, and the sweep of the folders that dead runs left. No card is needed."""

import tempfile
import threading
from queue import Queue

import pytest

from orchestrator.errors import Error
from orchestrator.hardware.gpu import Gpu
from orchestrator.process.scratch import scratch_folder

pytestmark = pytest.mark.quick


@pytest.fixture
def card(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_LOCK_DIR", str(tmp_path))
    without_nvml = Gpu.__new__(Gpu)
    without_nvml.uuid = "GPU-0"
    return without_nvml


def test_a_second_run_says_that_it_waits_and_gets_the_card_when_the_first_ends(card):
    events = Queue()

    def second_run():
        with card.reserved(events.put):
            events.put("reserved")

    second = threading.Thread(target=second_run, daemon=True)
    with card.reserved(None):
        with pytest.raises(BlockingIOError), card.reserved(None):
            pass
        second.start()
        assert events.get(timeout=30).startswith("waiting for the GPU")
        second.join(0.1)
        assert events.empty()
    assert events.get(timeout=30) == "reserved"


def test_a_symlink_in_place_of_the_cards_lock_is_not_followed(card, tmp_path):
    (tmp_path / "orchestrator-GPU-0.lock").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Error, match="ORCHESTRATOR_LOCK_DIR"), card.reserved(None):
        pass
    assert not (tmp_path / "elsewhere").exists()


def test_the_sweep_takes_dead_runs_folders_but_not_live_ones_or_what_a_symlink_names(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dead, linked = tmp_path / "orchestrator-scratch-dead", tmp_path / "data/read-only"
    linked.mkdir(parents=True, mode=0o500)
    (tmp_path / "orchestrator-scratch-link").symlink_to(linked.parent)
    with scratch_folder() as live:
        dead.mkdir()
        with scratch_folder():
            assert live.exists()
            assert not dead.exists()
    assert linked.stat().st_mode & 0o777 == 0o500
