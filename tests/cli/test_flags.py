"""Flags follow from the declared settings, and a command loads no more than it needs."""

import subprocess
import sys

import pytest
import typer.main

from optimizer import api
from optimizer.base.errors import InputError
from optimizer.base.settings import declared, setting
from optimizer.cli.app import build_app
from optimizer.jobs import settings as job_settings
from optimizer.jobs.table import JOBS

HEAVY = {"anthropic", "dspy", "fastapi", "numpy", "openai", "optuna", "pydantic", "scipy", "sklearn"}


def flags_of(command):
    parameters = typer.main.get_command(build_app()).commands[command].params
    return {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}


def modules_after(*arguments):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from optimizer.cli.app import main; main()"
    )
    ran = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    return set(ran.stderr.split())


def jobs_in(modules):
    return {name.split(".")[2] for name in modules if name.startswith("optimizer.jobs.")} - {"table"}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_every_field_is_declared_and_a_file_never_has_the_last_word(job):
    settings, flags = declared(job.settings_model), flags_of(job.name)
    assert settings.keys() == job.settings_model.model_fields.keys()
    for name, field in job.settings_model.model_fields.items():
        if field.annotation is bool and settings[name].file:
            assert f"--no-{name.replace('_', '-')}" in flags


def test_a_new_field_is_a_flag_and_nothing_more_until_it_says_so(cli, monkeypatch):
    class Wider(job_settings.LintSettings):
        depth: int = setting(1, "How deep to look.", "N", ge=1)

    def run(settings, monitor):
        raise InputError(f"The job got depth {settings.depth}.")

    monkeypatch.setattr(job_settings, "LintSettings", Wider)
    monkeypatch.setattr(api, "run", run)
    assert "How deep to look." in cli("lint", "--help").out
    assert "--depth: Input should be greater than or equal to 1" in cli("lint", ".", "--depth", 0).err
    assert "The job got depth 2." in cli("lint", ".", "--depth", 2).err
    depth = declared(Wider)["depth"]
    assert (depth.file, depth.request, depth.form) == (False, False, "")


def test_the_ci_files_are_the_runs_output_files(tmp_path):
    files = {name: tmp_path / name for name in ("junit", "sarif", "markdown")}
    assert api.settings_for("check", {"paths": ".", **files}).output_files == tuple(files.values())
    assert api.settings_for("eval", {"skill": "."}).output_files == ()


def test_help_imports_no_heavy_library_and_no_job():
    loaded = modules_after("--help")
    assert (HEAVY & loaded, jobs_in(loaded)) == (set(), set())


def test_a_command_imports_only_its_own_job(make_skill):
    assert jobs_in(modules_after("lint", make_skill())) == {"settings", "settings_file", "lint"}
    assert jobs_in(modules_after("optimize", "--help")) == {"settings"}


def test_every_command_that_starts_a_client_has_verbose():
    # `usage` names clients only to choose whose conversations to read.
    with_client = [name for name in (*JOBS, "serve") if "--client" in flags_of(name) and name != "usage"]
    assert [name for name in with_client if "--verbose" in flags_of(name)] == with_client != []
