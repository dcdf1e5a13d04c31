"""Starts Claude Code on the user's own login."""

import json
import re
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.claude_code import FACTS, TRAPS
from optimizer.clients.claude_code.confinement import (
    KNOWN_TOOLS,
    confining_settings,
    instructions_above,
    missing_sandbox,
    ready_skills_for_work,
)
from optimizer.clients.claude_code.history import write_history
from optimizer.clients.claude_code.listing import read_listing
from optimizer.clients.claude_code.settings import (
    BUDGET_VARIABLE,
    EFFORT_VARIABLE,
    EFFORTS,
    PROJECT_ROOT,
    PROJECT_SETTINGS,
    ignores_agents_md,
    read_settings_file,
    users_folder,
)
from optimizer.clients.claude_code.trace import TRACE_ARGUMENTS, TRACE_VARIABLES, TraceReader
from optimizer.clients.claude_code.user import ClaudeCodeUser, forget_session, read_user_setup
from optimizer.clients.environment import (
    child_environment,
    direct_to_loopback,
    find_executable,
    private_temp,
    read_version,
    write_system_prompt,
)
from optimizer.clients.events import Event, Failed, Finished
from optimizer.clients.instructions import present
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Process, Spawn, StagedSkill, Task
from optimizer.clients.settings import SettingsTable, merged, refuse_unknown
from optimizer.clients.traces import ended_early, json_lines
from optimizer.skills.read import load_skill

_ARGUMENTS = ("-p", *TRACE_ARGUMENTS, "--strict-mcp-config", "--no-session-persistence")
_QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
_VARIABLES = (
    _QUIET
    | TRACE_VARIABLES
    | {
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
)
_VARIABLES_BY_KIND: Mapping[str, dict[str, str]] = {
    "trigger": {},
    # A writer's prompt quotes queries, and `@path` in one must not pull in a file.
    "complete": {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"},
    # The work must be over when the answer comes. Starting it again after one failed request would waste its turns.
    "run": {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_MAX_RETRIES": "3"},
}
_OPTIONS = {"effort": EFFORT_VARIABLE, "listing_budget": BUDGET_VARIABLE}
"""The variable that each client option sets."""
_NOT_FOR_THE_WRITER = ("language", "outputStyle")
_PLUGIN_COMMAND = re.compile(r"[^:]+:[A-Za-z0-9_-]+")


def create(model: str | None, options: Mapping[str, str]) -> "ClaudeCode":
    refuse_unknown("claude-code", options, _OPTIONS)
    if options.get("effort", "low") not in EFFORTS:
        raise InputError(f"The client option effort is {options['effort']!r}.", f"Give one of {', '.join(EFFORTS)}.")
    if not options.get("listing_budget", "1").isdecimal():
        raise InputError(f"The client option listing_budget is {options['listing_budget']!r}.", "Give a whole number.")
    executable = find_executable(FACTS)
    user, version = read_user_setup(), read_version(executable, _QUIET)
    info = ClientInfo(
        name="claude-code",
        model=model or user.model,
        version=version,
        evidence="client",
        options=({"listing_budget": user.budget} if user.budget else {}) | dict(options),
        settings_hash=user.hash(model_named=bool(model), effort_named="effort" in options),
        notes=user.notes(version),
    )
    return ClaudeCode(executable, info, user, model, {_OPTIONS[key]: value for key, value in options.items()})


class ClaudeCode:
    login_hint = "Run `claude auth login`, or set ANTHROPIC_API_KEY."

    def __init__(
        self,
        executable: str,
        info: ClientInfo,
        user: ClaudeCodeUser,
        named_model: str | None,
        named_variables: Mapping[str, str],
    ) -> None:
        """What the run has `named` wins over a project's settings, which the user's usual ones do not."""
        self.info = info
        self._executable = executable
        self._user = user
        self._new_tools: frozenset[str] = frozenset()
        self._plan = ""
        self._named_model = named_model
        self._named_variables = named_variables
        self._captured: dict[tuple[StagedSkill, ...], SettingsTable] = {}
        """The preferences of each session whose listing is being read, by its skills."""

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".claude" / "skills"

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        return (users_folder(home) / "skills", project / ".claude" / "skills")

    def instruction_files(self, folder: Path) -> Sequence[str]:
        """A new CLAUDE.md would hide an AGENTS.md, unless a CLAUDE.local.md or a setting does so already."""
        files = [self._user.file, *(read_settings_file(folder / name) for name in PROJECT_SETTINGS)]
        own, shared = (present(folder, [name, f".claude/{name}"]) for name in ("CLAUDE.md", "AGENTS.md"))
        is_hidden = present(folder, ["CLAUDE.local.md"]) or ignores_agents_md(files)
        return [*own, *shared] if own or (shared and not is_hidden) else ["CLAUDE.md"]

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return read_listing(request, skills, self._captured.get(tuple(skills), {}))

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if task.kind == "run":
            ready_skills_for_work(task)
        refused, session, preferences = self._new_tools, str(uuid.uuid4()), self._preferences(task)
        if task.endpoint:
            self._captured[task.skills] = preferences
            if self._user.uses_stored_login and not self._plan:
                self._plan = self._ask_plan(task, spawn)
        argv = [*self._argv(task, preferences, refused), "--session-id", session]
        process = spawn(Launch(argv, self._environment(task), _prompt_line(task)))
        try:
            yield from self._follow(process, task, refused)
        finally:
            if self._uses_users_folder(task):
                forget_session(session)

    def _ask_plan(self, task: Task, spawn: Spawn) -> str:
        """The plan of the stored login, such as "max". Claude Code is asked, as it keeps that with the credential."""
        process = spawn(Launch([self._executable, "auth", "status"], self._environment(replace(task, endpoint=None))))
        found = re.search(r'"subscriptionType": *"(\w+)"', "".join(process.lines()))
        return found[1] if found else ""

    def _follow(self, process: Process, task: Task, refused: frozenset[str]) -> Iterator[Event]:
        reader = TraceReader(task)
        for line in json_lines(process.lines()):
            if line.get("subtype") == "init" and (failure := self._check_start(line, task, refused)):
                yield failure
                return
            if line.get("type") == "result" and self._uses_users_folder(task):
                process.wait()  # It is tidying that folder, and a kill now would leave its locks there.
            for event in reader.read(line):
                yield event
                if isinstance(event, Failed | Finished):
                    return
        yield from reader.held()
        yield ended_early(process)

    def _uses_users_folder(self, task: Task) -> bool:
        return not task.endpoint and self._user.needs_users_folder(self.info.version)

    def _check_start(self, init: Mapping[str, Any], task: Task, refused: frozenset[str]) -> Failed | None:
        """Stop a session that may not be harmless. A tool that is not known here is refused in later sessions."""
        new = set(init.get("tools", ())) - KNOWN_TOOLS - refused
        self._new_tools |= new
        if new and not task.endpoint:
            return Failed("unrecognised", f"Stopped, to start again with new tools refused: {', '.join(sorted(new))}.")
        if task.is_confined and init.get("sandbox_enabled") is False:
            return Failed("unsafe", "Claude Code started without its sandbox.")
        return None

    def _preferences(self, task: Task) -> SettingsTable:
        """The user's, the project's and the run's, in Claude Code's own order of precedence."""
        project = [read_settings_file(task.folder / name).preferences for name in PROJECT_SETTINGS if task.in_project]
        layers = [self._user.file.preferences, *project]
        preferences = merged({"env": dict(self._user.plain_variables)}, *layers, {"env": self._named_variables})
        if task.has_instructions:
            excluded = [pattern for layer in layers for pattern in layer.get("claudeMdExcludes", ())]
            in_copy = [pattern.replace(PROJECT_ROOT, task.folder.resolve().as_posix()) for pattern in excluded]
            preferences["claudeMdExcludes"] = in_copy + instructions_above(task.folder)
        skipped = _NOT_FOR_THE_WRITER if task.kind == "complete" else ()
        return {key: value for key, value in preferences.items() if key not in skipped}

    def _argv(self, task: Task, preferences: SettingsTable, new_tools: frozenset[str]) -> list[str]:
        # One value of the wrong type makes Claude Code drop the whole file, so nothing in it may be unchecked.
        settings = preferences | confining_settings(task, self._user.secret_names, new_tools)
        # Text goes in files and not in arguments, because on Windows `claude.cmd` passes those through cmd.exe.
        settings_file = task.scratch / "settings.json"
        settings_file.write_text(json.dumps(settings | ({} if task.endpoint else self._user.login_settings)))
        argv = [self._executable, *_ARGUMENTS, "--settings", str(settings_file), "--max-turns", str(task.max_turns)]
        argv += ["--setting-sources", "project,local" if self._uses_users_folder(task) else "user,project,local"]
        argv += ["--permission-mode", "acceptEdits" if task.kind == "run" else "dontAsk"]
        argv += [word for plugin in task.plugins for word in ("--plugin-dir", str(plugin.root))]
        if self._named_model:
            argv += ["--model", self._named_model]
        if task.history:
            argv += ["--resume", str(write_history(task)), "--fork-session"]
        if task.kind == "complete":
            system_file = write_system_prompt(task, "system.txt")
            argv += ["--system-prompt-file", str(system_file), "--disable-slash-commands", "--tools", ""]
        return argv

    def _environment(self, task: Task) -> dict[str, str]:
        variables = child_environment() | dict(self._user.plain_variables)
        if task.endpoint:
            variables |= (
                direct_to_loopback() | {"ANTHROPIC_BASE_URL": task.endpoint} | self._user.dummy_login(self._plan)
            )
        else:
            variables |= self._user.login()
        if not self._uses_users_folder(task):
            self._user.write_folder(task.scratch / "config", task)
            variables["CLAUDE_CONFIG_DIR"] = str(task.scratch / "config")
        variables |= _VARIABLES | _VARIABLES_BY_KIND[task.kind] | _private_git(task.scratch)
        if not task.has_instructions:
            variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
        # A killed session leaves sockets and lock files, which then go with the scratch folder.
        temporary = private_temp(task.scratch)
        return variables | temporary | dict.fromkeys(("CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), temporary["TMPDIR"])


def _prompt_line(task: Task) -> str:
    """The line of standard input. Claude Code reads a file that it mentions before the first request."""
    mentions = " ".join(f'@"{name}"' for name in task.opened)
    text = f"{_prompt(task)}\n\n{mentions}" if mentions else _prompt(task)
    return json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n"


def _command_name(skill: StagedSkill) -> str:
    """A skill goes by its folder, but for one that is a plugin's root or that a manifest names by itself."""
    if not skill.plugin or skill.path.parents[1].name == "skills":
        return skill.spellings[0]
    return next(name for name in skill.spellings[1:] if _PLUGIN_COMMAND.fullmatch(name))


def _prompt(task: Task) -> str:
    if invoked := task.invoked:
        name = _command_name(invoked)
        if TRAPS.is_on(load_skill(invoked.path).fields, "user-invocable", default=True):
            return f"/{name} {task.prompt}"
        return f"Use the {name} skill.\n\n{task.prompt}"
    if task.prompt.startswith("/") and task.prompt.split()[0][1:] not in task.skill_names:
        # A built-in such as /config would act with no model turn. After a space it is plain text.
        return f" {task.prompt}"
    return task.prompt


def _private_git(scratch: Path) -> dict[str, str]:
    """Give the session a global git ignore file of its own, since Claude Code would add patterns to the user's."""
    ignore = json.dumps((scratch / "gitignore").as_posix(), ensure_ascii=False)
    config = f"[core]\nexcludesfile = {ignore}\n[user]\nname = Trial\nemail = trial@example.com\n"
    (scratch / "gitconfig").write_text(config, encoding="utf-8")
    return {"GIT_CONFIG_GLOBAL": str(scratch / "gitconfig")}
