"""No credential reaches an id, a row, a log or a printed command."""

import json
import shlex

import pytest
from helpers.harness import orchestrator
from helpers.repositories import BRIEF, DO_BENCH, commit, write

from orchestrator.protocol import secrets

TOKEN, KEY = "k9Zq4-from-the-environment", "Xy7-from-the-flag"
BUILD_TOKEN = "b1d-from-the-build"
SCRIPT = f"""\
import os, sys, time
{DO_BENCH}
def bench(model, credential, tokens):
    print(sys.argv, credential)
    assert sys.argv[2] == {KEY[:3]!r} + {KEY[3:]!r}
    do_bench(lambda: time.sleep(NAP))

NAP = 0.001
bench("llama", os.environ["HF_TOKEN"], tokens=4096)
"""


def leaks(done, folder):
    files = (each for each in folder.rglob("*") if each.is_file() and ".git" not in each.parts)
    texts = [done.stdout, done.stderr, *(each.read_text() for each in files)]
    return [secret for secret in (TOKEN, KEY, BUILD_TOKEN) if any(secret in text for text in texts)]


def test_a_stored_row_and_its_report_hold_none_and_it_can_be_reproduced(tmp_path):
    write(tmp_path, {"bench.py": SCRIPT})
    options = {"cwd": tmp_path, "env": {"HF_TOKEN": TOKEN}}
    done = orchestrator("run", "--script", f"bench.py --api-key {KEY} --tokens=4096", **options)
    orchestrator("report", "results.jsonl", **options)
    assert leaks(done, tmp_path) == []
    row = json.loads((tmp_path / "results.jsonl").read_text())
    assert row["params"] | {"call": ""} == {
        "call": "",
        "model": "llama",
        "credential": "$HF_TOKEN",
        "tokens": 4096,
    }
    assert row["script"] == "bench.py --api-key '$API_KEY' --tokens=4096"

    repro = ("repro", "results.jsonl", row["id"])
    assert "$API_KEY" in orchestrator(*repro, expect=2, **options).stderr
    orchestrator(*repro, cwd=tmp_path, env={"HF_TOKEN": TOKEN, "API_KEY": KEY})


def test_a_failure_and_its_log_hold_none(tmp_path):
    write(tmp_path, {"bench.py": SCRIPT + "raise ValueError(os.environ['HF_TOKEN'], sys.argv)"})
    flags = ("--script", f"bench.py --api-key {KEY}", "--diagnostics", tmp_path / "logs")
    done = orchestrator("run", *flags, cwd=tmp_path, env={"HF_TOKEN": TOKEN}, expect=3)
    assert leaks(done, tmp_path) == []
    assert "ValueError: ('$HF_TOKEN'" in done.stderr
    assert any("$API_KEY" in each.read_text() for each in tmp_path.rglob("*.log"))


def test_the_command_of_a_regression_holds_none_and_runs(tmp_path):
    commit(tmp_path, {"bench.py": SCRIPT})
    write(tmp_path, {"bench.py": SCRIPT.replace("0.001", "0.01")})
    flags = ("--script", f"bench.py --api-key {KEY}", "--format=json", "--quick", *BRIEF[2:])
    flags += ("--build", f'PIP_TOKEN={BUILD_TOKEN}; echo "$PIP_TOKEN"')
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, env={"HF_TOKEN": TOKEN}, expect=1)
    assert leaks(done, tmp_path) == []
    command = shlex.split(json.loads(done.stdout)["rows"][0]["command"])
    again = command[command.index("ab") :]
    orchestrator(*again, cwd=tmp_path, env={"HF_TOKEN": TOKEN, "API_KEY": KEY}, expect=1)


@pytest.fixture
def clean(monkeypatch):
    monkeypatch.setattr(secrets, "from_arguments", {})
    monkeypatch.setattr(secrets, "_by_value", None)
    monkeypatch.setattr(secrets.os, "environ", {"API_KEY": "another-one", "MAX_TOKENS": "1000000"})


@pytest.mark.usefixtures("clean")
@pytest.mark.parametrize(
    ("given", "hidden"),
    [
        ("--hf-token abcdefgh", "--hf-token $HF_TOKEN"),
        ("--password=pw1", "--password=$PASSWORD"),
        ("wandb.api_key=abcdefgh", "wandb.api_key=$WANDB_API_KEY"),
        ("--api-key abcdefgh", "--api-key $SCRIPT_2_API_KEY"),
        ("--login another-one", "--login $API_KEY"),
        ("--url https://me:pw@host/x", "--url $URL_SECRET"),
        ("--accessToken abcdefgh", "--accessToken $ACCESSTOKEN"),
        ("--token-for-hub 0123456789abcdef", "--token-for-hub $TOKEN_FOR_HUB_SECRET"),
        ("https://host/x?size=100000&token=abcdefgh", "$SECRET"),
        ("--token-mode bfloat16 --sort-key median", None),
        ("hf_" + "aB3" * 11, "$SECRET"),
        ("--tokens 4096 --token 1000000 --max-tokens=1000000 tokens=4096", None),
        ("--pad-token <|endoftext|> --per-token rowwise --key latency --pass", None),
        ("--tokenizer org/model hf_llama_attention_forward_pass", None),
        ("--url ssh://git@host/x --api-key $API_KEY", None),
    ],
)
def test_only_credentials_are_taken_out_of_a_scripts_arguments(given, hidden):
    words = secrets.hide_arguments(given.split())
    assert " ".join(words) == (hidden or given)
    secrets.os.environ |= secrets.from_arguments
    assert not hidden or " ".join(map(secrets.reveal_argument, words)) == given


@pytest.mark.usefixtures("clean")
def test_text_loses_its_credentials_and_keeps_the_rest():
    text = f"another-one, 1000000, https://x:y@host/a@b and ghp_{'a1' * 18}"
    assert secrets.redact(text) == "$API_KEY, 1000000, https://***@host/a@b and ***"
