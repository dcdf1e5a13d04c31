"""Finding, downloading and loading a local model, and what the user is told when that cannot be done."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.clients.registry import default_client
from tests.support.tiny_model import serving_hub, write_model

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
NAME = "acme/tiny"


@pytest.fixture
def skill(make_skill):
    return make_skill(queries={"sum the ledger": True, "bake a cake": False})


@pytest.fixture
def hub(tiny_model):
    files = {file.name: file.read_bytes() for file in tiny_model.iterdir()}
    with serving_hub(NAME, files | {"pytorch_model.bin": b"pickle", "modeling.py": b"code"}) as served:
        yield served


def run(address, *arguments):
    """The hub's library reads its variables once, so each run has a process of its own."""
    environment = os.environ | {"HF_ENDPOINT": address, "HF_HUB_DISABLE_TELEMETRY": "1"}
    argv = [sys.executable, "-m", "optimizer", *map(str, arguments)]
    ran = subprocess.run(argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return ran.returncode, " ".join((ran.stdout + ran.stderr).split())


def test_it_asks_with_the_size_downloads_no_code_and_then_needs_no_hub(skill, hub):
    address, fetched = hub
    command = "eval", skill, "--client", f"local:{NAME}"
    code, said = run(address, *command)
    assert (code, fetched) == (2, [])
    assert f"downloading {NAME} (0 MB)" in said
    assert "Pass --yes" in said

    assert "must first be downloaded" in run(address, *command, "--dry-run")[1]

    code, said = run(address, *command, "--yes")
    assert (code, "local model's estimate" in said) == (0, True)
    assert fetched[-1] == "model.safetensors"
    assert not {"pytorch_model.bin", "modeling.py"} & set(fetched)

    with serving_hub("another/model", {}) as (empty, _):
        code, said = run(empty, *command, "--dry-run")
    assert (code, "downloaded" in said) == (0, False)


def test_an_unknown_name_and_a_dead_network_each_get_a_next_step(skill, hub):
    code, said = run(hub[0], "eval", skill, "--client", "local:acme/typo", "--yes")
    assert (code, "the hub has no such model" in said) == (2, True)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, said = run(f"http://127.0.0.1:{unused.getsockname()[1]}", "eval", skill, "--client", "local", "--yes")
    assert (code, "Could not download HuggingFaceTB/SmolLM3-3B" in said, "local:FOLDER" in said) == (3, True, True)


def test_a_download_shows_progress_and_a_full_disk_stops_it_before_the_question(hub, tmp_path, monkeypatch):
    from huggingface_hub import HfApi

    from optimizer.clients.local.files import ModelFiles

    api = HfApi(endpoint=hub[0])
    monkeypatch.setattr("huggingface_hub.model_info", api.model_info)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", api.hf_hub_download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("optimizer.clients.local.files._MEGABYTE", 1)
    monitor, asked, shown = Monitor(), [], []
    monitor.ask, monitor.progress = lambda question: asked.append(question) or True, shown.append
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
        with pytest.raises(InputError, match="Free some space, or set HF_HOME"):
            ModelFiles(NAME).download(monitor, agreed=False)
    assert asked == []

    assert ModelFiles(NAME).download(monitor, agreed=False) == ModelFiles(NAME).folder
    assert len(asked) == 1
    assert shown[0].done < shown[-1].done == shown[-1].total


def test_too_little_memory_is_told_before_loading(cli, skill, tiny_model, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000, total=10**12))
    ran = cli("eval", skill, "--client", f"local:{tiny_model}", "--json")
    assert ran.code == 3
    assert "of memory" in ran.json["error"]["message"]
    assert "smaller model" in ran.json["error"]["next_step"]


def remote_code(folder):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "model.gguf"), "has no model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "could not be loaded"),
        (lambda folder: (folder / "config.json").write_text("{"), "could not be loaded"),
        (lambda folder: (folder / "chat_template.jinja").unlink(), "no chat template"),
        (lambda folder: (folder / "chat_template.jinja").write_text("{% if %}"), "could not be loaded"),
        (remote_code, "needs code of its own"),
        (shutil.rmtree, "neither a folder nor"),
    ],
)
def test_a_folder_that_is_no_usable_model_is_named_as_the_cause(cli, skill, tiny_model, spoil, cause):
    spoil(tiny_model)
    ran = cli("eval", skill, "--client", f"local:{tiny_model}", "--json")
    assert (ran.code, cause in ran.json["error"]["message"]) == (2, True), ran.out
    assert not (tiny_model / "ran").exists()


def test_a_model_that_is_trained_again_is_measured_again(cli, skill, tiny_model):
    def probabilities():
        [result] = cli("eval", skill, "--client", f"local:{tiny_model}", "--json").json["results"]
        return [query["probability"] for query in result["queries"]]

    before = probabilities()
    assert probabilities() == before
    shutil.rmtree(tiny_model)
    write_model(tiny_model, seed=1)
    assert probabilities() != before


def test_the_extra_is_optional_and_local_is_never_picked(cli, skill, monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert not [each for each in project["dependencies"] if each.startswith(("torch", "transformers"))]
    assert default_client() == "offline"

    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "torch" else find_spec(name))
    ran = cli("eval", skill, "--client", "local", "--json")
    assert (ran.code, 'pip install ".[local]"' in ran.json["error"]["next_step"]) == (3, True)
