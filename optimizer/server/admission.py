"""Turns a request into a job's settings, within the folder, the clients and the caps that the operator allows.

This is done when a job is queued and again when it starts, since files and the operator's flags may change in between.
"""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from optimizer.base.errors import InputError, LimitReached
from optimizer.base.monitor import Plan
from optimizer.clients.openai import how_to_reach
from optimizer.clients.registry import ESTIMATES, NAMES
from optimizer.jobs.batch.skills import named_skills, skill_workspaces
from optimizer.jobs.catalog.workspace import workspace_for
from optimizer.jobs.quality.iterations import SNAPSHOT_FILE
from optimizer.jobs.settings import CatalogSettings, SkillsSettings
from optimizer.jobs.settings_file import FileSettings, file_settings
from optimizer.queries.paths import existing_part, find_files, is_glob
from optimizer.server.errors import Forbidden
from optimizer.server.records import Terms
from optimizer.server.requests import SERVED, SUBJECTS
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.skills.discover import find_skill_files
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.read import is_folder_of_skills
from optimizer.trials.budget import Prices
from optimizer.trials.journal import Journal
from optimizer.trials.local_work import LOCAL_KIND
from optimizer.trials.session import Session
from optimizer.trials.settings import SpendSettings

_MODEL = re.compile(r"(?!.*//)[A-Za-z0-9][A-Za-z0-9._:/@+\[\]-]{0,199}")
_REF = re.compile(r"[\w@][\w./~^@{}+-]{0,199}")
_GIT_SECONDS = 30


def admit(request: Mapping[str, Any], inline: Mapping[str, Path], root: Root, operator: ServeSettings) -> SpendSettings:
    """The settings for a request. Raises `Forbidden` for what the operator does not allow.

    `inline` has the paths of the request's own files. Every other path comes out absolute and checked.
    """
    subjects, given = subject_folders(request, root), request["skill"]
    settings = _asked_for(request, inline, root, operator)
    _check_clients(settings.model_dump(include={"client", "writer", "model"}, exclude_none=True), operator)

    changes = {name: confined(root, name, value) for name, value in settings if name not in inline}
    if isinstance(settings, SkillsSettings) and isinstance(given, str) and is_folder_of_skills(subjects[0]):
        raise InputError(
            f"There is no SKILL.md in {given}, and a request for {request['kind']} takes one skill.",
            "To run every skill of a folder, give `skill` as a list.",
        )
    if changes.get("baseline") is not None:
        changes["baseline"] = _checked_baseline(root, changes["baseline"], subjects[0])
    if changes.get("changed_since") is not None:
        _checked_ref(root, changes["changed_since"], subjects[0])
    if changes.get("project") is not None:
        _is_in_checked_repository(root, changes["project"], "The project's history")
    if is_batch(settings.model_copy(update=changes)):
        changes["batch_workspace"] = _batch_workspace(cast("SkillsSettings", settings.model_copy(update=changes)), root)
    elif settings.workspace is None:
        changes["workspace"] = _workspace(request, root, subjects)
    # For a catalog, a client turns the free screen into paid trials, so it must be asked for.
    if not settings.client and (not isinstance(settings, CatalogSettings) or settings.needs_client):
        changes["client"] = operator.client[:1]
    options = settings.client_option | _client_options(operator)
    return settings.model_copy(update=changes | {"client_option": options, "within": root.folder})


def is_batch(settings: SpendSettings) -> bool:
    """An inline skill has no absolute path until its job starts, and is never one."""
    return isinstance(settings, SkillsSettings) and settings.skill.is_absolute() and settings.names_many


def _asked_for(
    request: Mapping[str, Any], inline: Mapping[str, Path], root: Root, operator: ServeSettings
) -> SpendSettings:
    """The request's values, and those of the settings file if it asks for them. No path among them is checked yet."""
    values = {**request, **inline}
    kind, reads_file = values.pop("kind"), values.pop("settings_file", False)
    values[SUBJECTS[kind]] = given = values.pop("skill")
    if SUBJECTS[kind] == "skill" and isinstance(given, list):
        values |= {"skill": given[0], "more": given[1:]}
    if "checkers" in SERVED[kind].model_fields:
        _check_code(values, operator)
        values.setdefault("checkers", operator.allow_checkers)
    found = FileSettings()
    if reads_file and (subjects := subject_folders(request, root)):
        # The file's columns, sample and gates are for the project's own queries.
        unused = dict.fromkeys(("column", "sample", "min_recall", "min_precision") if "queries" in inline else ())
        found = file_settings(kind, {**unused, **values, SUBJECTS[kind]: subjects[0]}, root.folder)
    return cast("SpendSettings", found.with_flags(kind, values))


def subject_folders(request: Mapping[str, Any], root: Root) -> list[Path]:
    """The checked folders that the request's `skill` names. An inline skill has none."""
    if isinstance(given := request["skill"], dict):
        return []
    return [root.skill_folder(each) for each in ([given] if isinstance(given, str) else given)]


def _check_clients(values: Mapping[str, Any], operator: ServeSettings) -> None:
    models = [values["model"]] if "model" in values else []
    for spec in (*values.get("client", ()), *([values["writer"]] if "writer" in values else [])):
        name, _, model = spec.partition(":")
        if spec in operator.client:
            continue
        if name == "command":
            raise Forbidden("A request cannot name an executable.", "The operator can, with `serve --client`.")
        if name == "local":
            raise Forbidden("A request cannot choose a local model.", "The operator can, with `serve --client local`.")
        if name not in NAMES:
            choices = ", ".join(each for each in NAMES if each != "command")
            next_step = how_to_reach(name, model) or f"The clients are {choices}."
            raise InputError(f"There is no client named {name!r}.", next_step)
        models += [model] if model else []
    specs = values.get("client") or operator.client[:1]
    if "model" in values and {"local", "local:"} & set(specs):  # It would name any folder, or start a download.
        raise Forbidden("A request cannot choose a local model.", "Leave `model` out, to use the operator's.")
    if wrong := [model for model in models if not _MODEL.fullmatch(model)]:
        raise Forbidden(f"{wrong[0]!r} is not a model's name.", "Give its id, which starts with a letter or a digit.")


def _check_code(values: Mapping[str, Any], operator: ServeSettings) -> None:
    if values.get("unconfined") and not operator.allow_unconfined:
        raise Forbidden("A request cannot lift the sandbox.", "The operator can allow it: `serve --allow-unconfined`.")
    if values.get("checkers") and not operator.allow_checkers:
        raise Forbidden("This server runs no script checkers.", "The operator can allow it: `serve --allow-checkers`.")


def _client_options(operator: ServeSettings) -> dict[str, str]:
    """The operator's client options. One with no prefix goes to their clients only, not to one that a request names."""
    prefixes = [f"{spec.partition(':')[0]}:" for spec in operator.client] or [""]
    return {
        f"{prefix}{key}": value
        for key, value in operator.client_option.items()
        for prefix in ([""] if ":" in key else prefixes)
    }


def confined(root: Root, name: str, value: Any) -> Any:
    """Check each path in a value. Paths are found by their type, so that no setting can be forgotten."""
    if isinstance(value, tuple):
        return tuple(confined(root, name, each) for each in value)
    if not isinstance(value, Path):
        return value
    if name == "queries":
        return _confined_queries(root, value)
    root.skill(value)
    path = root.path(value)
    if name != "workspace" and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
        raise InputError(f"{value} does not exist.", "Give a path from the served folder.")
    return path


def _confined_queries(root: Root, given: Path) -> Path:
    """Check a file, a folder or a glob. A glob's first folder is checked before any match is sought."""
    path = root.path(given)
    if not os.path.lexists(path) and not is_glob(path):
        raise InputError(f"{given} does not exist.", "Give a path from the served folder.")
    root.skill(existing_part(path))
    for file in find_files([path], {}):
        root.path(file.path)
    return type(given)(path)  # A `CentralPath` stays one.


def _checked_baseline(root: Root, stated: str, skill: Path) -> str:
    """Check a `baseline`. It is a path if that path holds a version of a skill, and otherwise a git ref."""
    path = root.path(stated)
    if _names_a_version(path):
        root.skill(path)
        return str(path)
    if _names_a_version(Path(stated)):  # The job would read it from the server's current folder.
        raise Forbidden(f"{stated} leads out of the served folder.", "Give a path under it.")
    return _checked_ref(root, stated, skill)


def _checked_ref(root: Root, ref: str, folder: Path) -> str:
    """Check a git ref. It can name any file of its repository, so the whole repository must be inside ROOT."""
    if not _REF.fullmatch(ref):
        raise Forbidden(f"{ref!r} is not the name of a commit.", "Give a branch, a tag or a form such as HEAD~1.")
    if not _is_in_checked_repository(root, folder, ref):
        raise InputError(
            f"{ref} needs git and a repository, and {root.relative(folder)} is in none.", "Check the name."
        )
    return ref


def _is_in_checked_repository(root: Root, folder: Path, what: str) -> bool:
    """Whether a folder is in a git repository. Raises `Forbidden` for one that is not wholly inside ROOT."""
    try:
        asked = ["git", "rev-parse", "--git-common-dir", "--show-toplevel"]
        said = subprocess.run(asked, cwd=folder, capture_output=True, check=True, timeout=_GIT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return False
    history, *others = (folder / os.fsdecode(line) for line in said.splitlines())
    # Under another name it could be any folder of files, such as an agent's outputs, whose settings git would obey.
    if history.name != ".git" or not all(map(root.holds, (history, *others))):
        raise Forbidden(
            f"{what} would be read from a git repository that is not wholly in the served folder.",
            "Serve the repository's top folder.",
        )
    root.tree(history)
    return True


def _names_a_version(path: Path) -> bool:
    names = (SKILL_FILE, SNAPSHOT_FILE)
    return path.name in names or any(os.path.lexists(path / name) for name in names)


def _workspace(request: Mapping[str, Any], root: Root, subjects: list[Path]) -> Path:
    """The workspace that the command line would use, unless that is outside ROOT or the skill is inline."""
    kind = request["kind"]
    if not subjects:
        return root.own_workspace("inline", request["skill"]["name"]).folder
    if SUBJECTS[kind] == "skill":
        return root.workspace(subjects[0]).folder
    if kind == "check" and len(files := find_skill_files(subjects)[0]) == 1:
        return root.workspace(files[0].parent).folder
    return _tree_workspace(root, subjects)


def _batch_workspace(settings: SkillsSettings, root: Root) -> Path:
    """Check the workspace of each of a batch's skills, and give the batch's own."""
    skills = named_skills(settings.model_copy(update={"within": root.folder})).skills
    for workspace in skill_workspaces(skills, settings.workspace).values():
        root.tree(workspace.folder)
    return settings.workspace or _tree_workspace(root, list(settings.paths))


def _tree_workspace(root: Root, subjects: list[Path]) -> Path:
    usual = workspace_for(subjects).folder
    if usual.is_relative_to(root.folder):
        return root.tree(usual)
    return root.own_workspace("catalog", *sorted(map(root.relative, subjects))).folder


def capped(settings: SpendSettings, operator: ServeSettings, earlier_starts: Sequence[float] = ()) -> SpendSettings:
    """Lower a job's limits to the operator's caps.

    The limits are for each client, in one invocation, and the caps are for the whole job. So the paid clients share
    each cap evenly, and what the job spent before a restart is taken off.
    """
    clients = _paid(settings.client)
    spenders = _paid([*(settings.client or [""]), *filter(None, [getattr(settings, "writer", None)])])
    jobs = min(settings.jobs, operator.jobs)
    trials, usd = _spent(settings, earlier_starts, jobs) if earlier_starts else (0, 0.0)

    trial_limits = (settings.max_trials, operator.max_trials // clients)
    cost_limits = (settings.max_cost, None if operator.max_cost is None else operator.max_cost / spenders)
    max_trials = min(limit for limit in trial_limits if limit is not None)
    max_cost = min((limit for limit in cost_limits if limit is not None), default=None)
    return settings.model_copy(
        update={
            "jobs": jobs,
            "max_trials": max(max_trials - trials, 0),
            "max_cost": None if max_cost is None else max(max_cost - usd, 0),
        }
    )


def check_writer_calls(plan: Plan, operator: ServeSettings) -> None:
    """Refuse a plan with too many writer calls. They are not trials, so only a cap on cost would limit them."""
    if plan.max_writer_calls > operator.max_trials:
        raise LimitReached(
            f"This job could call its writer {plan.max_writer_calls} times, over this server's cap of "
            f"{operator.max_trials}. Nothing was spent.",
            "Ask for fewer iterations or cases, or ask the operator to raise `serve --max-trials`.",
        )


def check_terms(settings: SpendSettings, agreed: Terms | None) -> None:
    if Terms.of(settings) != agreed:
        raise LimitReached(
            "This run's client, model or limit has changed since you agreed to its plan, so it was stopped.",
            "Read the new plan, and start it again.",
        )


def check_agreed(plan: Plan, agreed: Plan) -> None:
    """Refuse a plan that has outgrown the one that the user saw, as it may when files change before the job starts."""

    def payers(each: Plan) -> set[str]:
        return {one.client for one in each.clients if one.max_trials} | ({each.writer.client} if each.writer else set())

    is_larger = plan.max_trials > agreed.max_trials or plan.max_writer_calls > agreed.max_writer_calls
    if is_larger or not payers(plan) <= payers(agreed):
        raise LimitReached(
            "This run would now take more than the plan that you agreed to, since its files have changed. "
            "Nothing was spent.",
            "Read the new plan, and start it again.",
        )


def _paid(specs: Sequence[str]) -> int:
    """How many of these clients are paid, and at least 1."""
    return max(sum(spec.partition(":")[0] not in ESTIMATES for spec in set(specs)), 1)


def _spent(settings: SpendSettings, starts: Sequence[float], jobs: int) -> tuple[int, float]:
    """The most trials and dollars of any one client: those journaled, and those that each stop may have cut off."""
    workspaces = [settings.workspace]
    if isinstance(settings, SkillsSettings) and settings.batch_workspace:
        each_skill = skill_workspaces(named_skills(settings).skills, settings.workspace).values()
        workspaces = [settings.batch_workspace, *(each.folder for each in each_skill)]
    journals = [Journal(folder, "", fresh=False) for folder in set(workspaces) if folder]
    trials: dict[str, int] = {}
    sessions: dict[str, list[Session]] = {}
    for entry in (entry for journal in journals for entry in journal.entries):
        if entry.session and entry.kind != LOCAL_KIND and entry.time >= starts[0]:
            sessions.setdefault(entry.client, []).append(entry.session)
            trials[entry.client] = trials.get(entry.client, 0) + (entry.kind != "complete")
    cut_off = jobs * len(starts)
    costs = []
    for each in sessions.values():
        prices = Prices(each)
        costs.append(sum(prices.of(session) or 0 for session in each) + cut_off * (prices.highest or 0))
    return max(trials.values(), default=0) + cut_off, max(costs, default=0)
