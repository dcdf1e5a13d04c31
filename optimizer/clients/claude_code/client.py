"""Starts Claude Code on the user's own login, and explains what its skill listing leaves out."""

import json
import re
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.claude_code import FACTS, LISTING_HEADING
from optimizer.clients.claude_code.settings import (
    BUDGET_VARIABLE,
    KNOWN_TOOLS,
    ClaudeCodeUser,
    config_folder,
    forget_session,
    missing_sandbox,
    read_user_setup,
    session_settings,
    withdraw_grants,
)
from optimizer.clients.claude_code.trace import TRACE_ARGUMENTS, TraceReader
from optimizer.clients.environment import (
    DUMMY_KEY,
    child_environment,
    direct_to_loopback,
    find_executable,
    private_temp,
    read_version,
)
from optimizer.clients.events import Event, Failed, Finished
from optimizer.clients.listings import Cause, bullet_entries, status_of, strings_in
from optimizer.clients.protocol import ClientInfo, Launch, Listing, Process, Spawn, StagedSkill, Task
from optimizer.clients.settings import refuse_unknown
from optimizer.clients.traces import ended_early, json_lines
from optimizer.skills.read import load_skill

_ARGUMENTS = (
    *("-p", *TRACE_ARGUMENTS),
    *("--setting-sources", "project", "--strict-mcp-config", "--no-session-persistence"),
)
_QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
_VARIABLES = _QUIET | {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
}
_VARIABLES_BY_KIND: Mapping[str, dict[str, str]] = {
    "trigger": {},
    # A writer's prompt quotes queries, and `@path` in one must not pull in a file.
    "complete": {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"},
    # The work must be over when the answer comes.
    "run": {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"},
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")

_BUDGET_STEP = 1000
_HIDING_FIELDS = {
    "disable-model-invocation": (
        "`disable-model-invocation` hides the skill from the model.",
        "Remove that field if the model should choose the skill.",
    ),
    "paths": (
        "`paths` hides the skill until the agent has read a matching file.",
        "Remove `paths` if the description alone should load the skill.",
    ),
}
_NOT_LOADED = ("Claude Code did not load the skill.", "Run `optimize-description lint` on it.")
_MISREAD = (
    "Claude Code reads the frontmatter differently, and shows other text.",
    "Put `---` on the first line and quote the description; `optimize-description lint --fix` does both.",
)


def create(model: str | None, options: Mapping[str, str]) -> "ClaudeCode":
    refuse_unknown("claude-code", options, ("effort", "listing_budget"))
    if options.get("effort", "low") not in _EFFORTS:
        raise InputError(f"The client option effort is {options['effort']!r}.", f"Give one of {', '.join(_EFFORTS)}.")
    if not options.get("listing_budget", "1").isdecimal():
        raise InputError(f"The client option listing_budget is {options['listing_budget']!r}.", "Give a whole number.")
    executable = find_executable(FACTS)
    user = read_user_setup()
    info = ClientInfo(
        name="claude-code",
        model=model or user.model,
        version=read_version(executable, _QUIET),
        evidence="client",
        options=({"listing_budget": user.budget} if user.budget else {}) | dict(options),
        settings_hash=user.hash(model_named=bool(model)),
    )
    return ClaudeCode(executable, info, user)


class ClaudeCode:
    login_hint = "Run `claude auth login`, or set ANTHROPIC_API_KEY."

    def __init__(self, executable: str, info: ClientInfo, user: ClaudeCodeUser) -> None:
        self.info = info
        self._executable = executable
        self._user = user
        self._new_tools: frozenset[str] = frozenset()

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        return folder / ".claude" / "skills"

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        return scratch / "plugins" / name

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        return (config_folder(home) / "skills", project / ".claude" / "skills")

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        return _read_listing(request, skills)

    def missing_sandbox(self) -> str | None:
        return missing_sandbox()

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        if task.kind == "run" and not task.unconfined:
            for skill in task.skills:
                withdraw_grants(skill)
        refused, session = self._new_tools, str(uuid.uuid4())
        message = {"type": "user", "message": {"role": "user", "content": _prompt(task)}}
        argv = [*self._argv(task, refused), "--session-id", session]
        process = spawn(Launch(argv, self._environment(task), json.dumps(message) + "\n"))
        try:
            yield from self._follow(process, task, refused)
        finally:
            if self._uses_users_folder(task):
                forget_session(session)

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
        yield ended_early(process)

    def _uses_users_folder(self, task: Task) -> bool:
        return not (task.endpoint or self._user.has_key)

    def _check_start(self, init: Mapping[str, Any], task: Task, refused: frozenset[str]) -> Failed | None:
        """Stop a session that may not be harmless. A tool that is not known here is refused in later sessions."""
        new = set(init.get("tools", ())) - KNOWN_TOOLS - refused
        self._new_tools |= new
        if new and not task.endpoint:
            return Failed("unrecognised", f"Stopped, to start again with new tools refused: {', '.join(sorted(new))}.")
        if task.kind == "run" and not task.unconfined and init.get("sandbox_enabled") is False:
            return Failed("unsafe", "Claude Code started without its sandbox.")
        return None

    def _argv(self, task: Task, new_tools: frozenset[str]) -> list[str]:
        # Text goes in files and not in arguments, because on Windows `claude.cmd` passes those through cmd.exe.
        settings = session_settings(task, self._user, new_tools)
        settings_file = task.scratch / "settings.json"
        settings_file.write_text(json.dumps(settings | ({} if task.endpoint else dict(self._user.login_settings))))
        argv = [self._executable, *_ARGUMENTS, "--settings", str(settings_file), "--max-turns", str(task.max_turns)]
        argv += ["--permission-mode", "acceptEdits" if task.kind == "run" else "dontAsk"]
        argv += [word for plugin in task.plugins for word in ("--plugin-dir", str(plugin.root))]
        if self.info.model:
            argv += ["--model", self.info.model]
        if effort := self.info.options.get("effort"):
            argv += ["--effort", effort]
        if task.kind == "complete":
            system_file = task.scratch / "system.txt"
            system_file.write_text(task.system or "Answer the user.", encoding="utf-8", errors="replace")
            argv += ["--system-prompt-file", str(system_file), "--disable-slash-commands", "--tools", ""]
        return argv

    def _environment(self, task: Task) -> dict[str, str]:
        variables = child_environment() | dict(self._user.plain_variables)
        if task.endpoint:
            variables |= direct_to_loopback() | {"ANTHROPIC_BASE_URL": task.endpoint, "ANTHROPIC_API_KEY": DUMMY_KEY}
        else:
            variables |= self._user.login_variables
        if not self._uses_users_folder(task):
            variables["CLAUDE_CONFIG_DIR"] = str(task.scratch / "config")
        variables |= _VARIABLES | _VARIABLES_BY_KIND[task.kind] | _private_git(task.scratch)
        if budget := self.info.options.get("listing_budget"):
            variables[BUDGET_VARIABLE] = budget
        # A killed session leaves sockets and lock files, which then go with the scratch folder.
        temporary = private_temp(task.scratch)
        return variables | temporary | dict.fromkeys(("CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), temporary["TMPDIR"])


def _private_git(scratch: Path) -> dict[str, str]:
    """Give the session a global git ignore file of its own, since Claude Code would add patterns to the user's."""
    ignore = json.dumps((scratch / "gitignore").as_posix(), ensure_ascii=False)
    config = f"[core]\nexcludesfile = {ignore}\n[user]\nname = Trial\nemail = trial@example.com\n"
    (scratch / "gitconfig").write_text(config, encoding="utf-8")
    return {"GIT_CONFIG_GLOBAL": str(scratch / "gitconfig")}


def _prompt(task: Task) -> str:
    invoked = next((skill for skill in task.skills if skill.name == task.invoke), None)
    if invoked and load_skill(invoked.path).fields.get("user-invocable") is False:
        return f"Use the {invoked.name} skill.\n\n{task.prompt}"
    if invoked:
        return f"/{invoked.spellings[0]} {task.prompt}"
    commands = {f"/{spelling}" for spelling in task.skill_names}
    if task.prompt.startswith("/") and task.prompt.split()[0] not in commands:
        # A built-in such as /config would act with no model turn. After a space it is plain text.
        return f" {task.prompt}"
    return task.prompt


def _read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
    if not request.get("tools"):
        return None
    texts = strings_in([request.get("messages"), request.get("system")])
    after = next((text.partition(LISTING_HEADING)[2] for text in texts if LISTING_HEADING in text), "")
    block = _listing_part(after.lstrip("\n"), skills)
    real_names = {skill.spellings[0]: skill.name for skill in skills}
    entries = {real_names.get(name, name): shown for name, shown in bullet_entries(block, skills).items()}
    statuses = {skill: status_of(entries.get(skill.name), skill.description) for skill in skills}
    needed = len(block) + sum(len(skill.description) + 2 for skill in skills if statuses[skill] == "name_only")
    causes = {
        skill.name: _explain(skill, entries.get(skill.name), needed) for skill in skills if statuses[skill] != "full"
    }
    return Listing(entries, len(block), causes)


def _listing_part(text: str, skills: Sequence[StagedSkill]) -> str:
    """The part of the text that is the listing. It ends at the first blank line that is not inside a description."""
    text = text.partition("\n</system-reminder>")[0]
    for gap in re.finditer(r"\n\n+(?!- |\n)", text):
        following = text[gap.end() :].partition("\n")[0].strip().rstrip("…")
        if not any(following in skill.description for skill in skills):
            return text[: gap.start()]
    return text


def _explain(skill: StagedSkill, shown: str | None, needed: int) -> Cause:
    if shown is None:
        fields = load_skill(skill.path).fields
        return next((why for field, why in _HIDING_FIELDS.items() if fields.get(field)), _NOT_LOADED)
    if not shown:
        budget = (needed * 11 // 10 // _BUDGET_STEP + 1) * _BUDGET_STEP
        return (
            "The listing is over Claude Code's budget for this model, so some skills are listed by name alone.",
            "Install fewer skills, shorten their descriptions, or use a model with a larger context. Or set "
            f"{BUDGET_VARIABLE}={budget} for daily use; --client-option listing_budget={budget} tries that.",
        )
    if shown.endswith("…"):
        return (
            f"Claude Code cuts this entry at {len(shown):,} characters.",
            "Shorten the description, and put what matters first.",
        )
    return _MISREAD
