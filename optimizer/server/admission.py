"""From a request to a job's settings, within what the operator allows.

It is done when a job is queued and again when it starts, since files and the operator's flags may change in between.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from optimizer import api
from optimizer.base.errors import InputError
from optimizer.clients.registry import NAMES
from optimizer.jobs.catalog.place import workspace_for
from optimizer.jobs.settings import CatalogSettings
from optimizer.server.errors import Forbidden
from optimizer.server.refs import checked_baseline, checked_ref
from optimizer.server.requests import SUBJECTS
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.skills.discover import find_skill_files
from optimizer.trials.settings import SpendSettings

_MODEL = re.compile(r"(?!.*//)[A-Za-z0-9][A-Za-z0-9._:/@+\[\]-]{0,199}")


def admit(request: Mapping[str, Any], inline: Mapping[str, Path], root: Root, operator: ServeSettings) -> SpendSettings:
    """`inline` has the paths of the request's own files. Every other path comes out absolute and checked."""
    kind, values = request["kind"], {**request, **inline}
    del values["kind"]
    values[SUBJECTS[kind]] = values.pop("skill")
    _check_clients(values, operator)
    if "checkers" in api.settings_model(kind).model_fields:
        _check_code(values, operator)
        values.setdefault("checkers", operator.allow_checkers)
    settings = cast("SpendSettings", api.settings_for(kind, values))

    changes = {name: _confined(root, name, value) for name, value in settings if name not in inline}
    subjects = _subjects(root, values[SUBJECTS[kind]]) if "skill" not in inline else []
    if changes.get("baseline") is not None:
        changes["baseline"] = checked_baseline(root, changes["baseline"], subjects[0])
    if changes.get("changed_since") is not None:
        checked_ref(root, changes["changed_since"], subjects[0])
    if settings.workspace is None:
        changes["workspace"] = _workspace(root, kind, subjects) if subjects else _inline_workspace(root, inline)
    # For a catalog, a client turns the free screen into paid trials, so it must be asked for.
    if not settings.client and (not isinstance(settings, CatalogSettings) or settings.needs_client):
        changes["client"] = operator.client[:1]
    return settings.model_copy(update=changes | {"client_option": _client_options(operator)})


def _check_clients(values: Mapping[str, Any], operator: ServeSettings) -> None:
    models = [values["model"]] if "model" in values else []
    for spec in (*values.get("client", ()), *([values["writer"]] if "writer" in values else [])):
        name, _, model = spec.partition(":")
        if spec in operator.client:
            continue
        if name == "command":
            raise Forbidden("A request cannot name an executable.", "The operator can, with `serve --client`.")
        if name not in NAMES:
            choices = ", ".join(each for each in NAMES if each != "command")
            raise InputError(f"There is no client named {name!r}.", f"The clients are {choices}.")
        models += [model] if model else []
    if wrong := [model for model in models if not _MODEL.fullmatch(model)]:
        raise Forbidden(f"{wrong[0]!r} is not a model's name.", "Give its id, which starts with a letter or a digit.")


def _check_code(values: Mapping[str, Any], operator: ServeSettings) -> None:
    if values.get("unconfined") and not operator.allow_unconfined:
        raise Forbidden("A request cannot lift the sandbox.", "The operator can allow it: `serve --allow-unconfined`.")
    if values.get("checkers") and not operator.allow_checkers:
        raise Forbidden("This server runs no script checkers.", "The operator can allow it: `serve --allow-checkers`.")


def _client_options(operator: ServeSettings) -> dict[str, str]:
    """An option with no client's prefix was meant for the operator's clients, not for one that a request names."""
    prefixes = [f"{spec.partition(':')[0]}:" for spec in operator.client] or [""]
    return {
        f"{prefix}{key}": value
        for key, value in operator.client_option.items()
        for prefix in ([""] if ":" in key else prefixes)
    }


def _confined(root: Root, name: str, value: Any) -> Any:
    """By type and not by name, so that no path-valued setting can be forgotten."""
    if isinstance(value, tuple):
        return tuple(_confined(root, name, each) for each in value)
    if not isinstance(value, Path):
        return value
    root.skill(value)
    path = root.path(value)
    if name != "workspace" and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
        raise InputError(f"{value} does not exist.", "Give a path from the served folder.")
    return path


def _subjects(root: Root, given: str | list[str]) -> list[Path]:
    return [root.skill_folder(each) for each in ([given] if isinstance(given, str) else given)]


def _workspace(root: Root, kind: str, subjects: list[Path]) -> Path:
    """The one that the command line would use, unless that is outside ROOT."""
    if SUBJECTS[kind] == "skill":
        return root.workspace(subjects[0]).folder
    if kind == "check" and len(files := find_skill_files(subjects)[0]) == 1:
        return root.workspace(files[0].parent).folder
    usual = workspace_for(subjects).folder
    if usual.is_relative_to(root.folder):
        return root.tree(usual)
    return root.own_workspace("catalog", *sorted(map(root.relative, subjects))).folder


def _inline_workspace(root: Root, inline: Mapping[str, Path]) -> Path:
    return root.own_workspace("inline", inline["skill"].name).folder
