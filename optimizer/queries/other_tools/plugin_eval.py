"""Read one case of `claude plugin eval`: a folder with a `prompt.md`, a `case.yaml` or both, and `graders/*.md`."""

import json
import re
from pathlib import Path
from typing import Any

from optimizer.base.decoding import read_text
from optimizer.base.safe_yaml import load_yaml
from optimizer.queries.formats.files import Parsed
from optimizer.queries.formats.structured import parse_json, read_structured
from optimizer.queries.model import NO_SKILL
from optimizer.queries.other_tools.suite import (
    Suite,
    Test,
    Unsupported,
    mapping,
    matches,
    must_load,
    not_applied,
    output_path,
    texts,
)
from optimizer.queries.rows import as_text, listed, truth
from optimizer.skills.model import SKILL_FILE

PROMPT_FILE, CASE_FILE = "prompt.md", "case.yaml"

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.S | re.M)
_PATTERN_SYNTAX = re.compile(r"\\[A-Za-z]|\[[^\[\]]*\]|\{[\d,]*\}|\"skill\\?\"")
"""Escapes, classes, counts and the argument's name: what a pattern has beside the names of skills and plugins."""


def recognises(parsed: Parsed) -> bool:
    folder, case = parsed.path.parent, mapping(parsed.document)
    if parsed.path.name == PROMPT_FILE:
        return (folder / "graders").is_dir() or (folder / CASE_FILE).is_file()
    has_prompt = "prompt" in mapping(case.get("execution"))
    return has_prompt or (parsed.path.name == CASE_FILE and (folder / PROMPT_FILE).is_file())


def read(parsed: Parsed, suite: Suite) -> None:
    test = Test("the case", parsed.path.parent.name)
    try:
        _read_case(parsed, suite, test)
    except Unsupported as error:
        test.unreadable = str(error)
    # Where both files are found, the case is read once, from its prompt.
    suite.parts = [part for part in suite.parts if part.name != PROMPT_FILE]
    suite.add(test)


def _read_case(parsed: Parsed, suite: Suite, test: Test) -> None:
    folder = parsed.path.parent
    case = mapping(parsed.document)
    if parsed.path.name == PROMPT_FILE and (folder / CASE_FILE).exists():
        case = mapping(read_structured(suite.find(CASE_FILE)[0]))
    case = case | mapping(case.get("execution"))
    graders = list(map(mapping, listed(case.get("graders"))))
    if parsed.path.name in (PROMPT_FILE, CASE_FILE):
        if (folder / PROMPT_FILE).exists():
            front, body = _markdown(suite.find(PROMPT_FILE)[0])
            case |= front | ({"prompt": body} if body else {})
        for file in suite.find("graders/*.md") if any(folder.glob("graders/*.md")) else ():
            front, body = _markdown(file)
            graders.append({"criteria": body, "pattern": body} | front)
    test.name, test.prompt = as_text(case.get("name")) or test.name, case.get("prompt")
    test.fields = {"tags": case.get("tags"), "expected_output": case.get("expected_outcome")}
    test.fields |= {name: case[name] for name in ("should_trigger", "expected_skill") if name in case}
    for grader in graders:
        _read_grader(grader, suite, test)
    context = mapping(case.get("context"))
    test.left_out += not_applied(context | case, "scaffold_script append_system_prompt env")
    test.left_out += ["its mocks of MCP servers are not set up"] if (folder / "mocks").is_dir() else []
    test.inputs += [(name, name) for name in texts(context.get("add_dirs"))]
    if history := as_text(context.get("history_file")):
        file = suite.find(history)[0]
        events = map(mapping, listed(parse_json(read_text(file), file)))
        test.fields["history"] = [event["message"] for event in events if _is_turn(event)]
        if not test.fields["history"]:
            raise Unsupported(f"{history} holds no turns")
    if not test.prompt:
        raise Unsupported("it has no prompt")


def _is_turn(event: dict[str, Any]) -> bool:
    """Whether a line of a stored conversation is a turn, and not a subagent's or the client's own note."""
    return "role" in mapping(event.get("message")) and not (event.get("isMeta") or event.get("isSidechain"))


def _markdown(file: Path) -> tuple[dict[str, Any], str]:
    text = read_text(file)
    front = _FRONTMATTER.match(text)
    return (mapping(load_yaml("\n" + front[1], file)), text[front.end() :].strip()) if front else ({}, text.strip())


def _read_grader(grader: dict[str, Any], suite: Suite, test: Test) -> None:
    kind = as_text(grader.get("type"))
    target = grader.get("target", grader.get("focus", "last_message"))
    file = as_text(mapping(target).get("path"))
    match = grader.get("match", "contains")
    if kind == "tool_used" and as_text(grader.get("tool")).lower() == "skill":
        _read_skill_call(grader, suite, test)
    elif kind == "regex" and (file or target == "last_message") and match in ("contains", "not_contains"):
        flags = as_text(grader.get("flags"))
        test.assertions.append(matches(grader.get("pattern"), flags, file=file, negate=match == "not_contains"))
    elif kind == "regex":
        test.ungraded.append(f"a `regex` with the target {as_text(target)} and the match {as_text(match)} is not run")
    elif kind == "file_exists":
        absent = truth(grader.get("exists")) is False
        test.assertions.append({"type": "file_exists", "path": output_path(grader.get("path")), "negate": absent})
    elif kind == "llm" and (criteria := as_text(grader.get("criteria"))):
        test.assertions.append(f"In {file}: {criteria}" if file else criteria)
    else:
        test.ungraded.append(f"the grader `{kind}` is not run" if kind else "a grader with no `type` is not run")


def _read_skill_call(grader: dict[str, Any], suite: Suite, test: Test) -> None:
    pattern, loads = as_text(grader.get("input_match")), must_load(grader.get("min"), grader.get("max"))
    if loads is None:
        return
    if pattern:
        names = _skills_matching(pattern, suite, loads=loads)
    elif not loads:
        test.required.append(NO_SKILL)
        return
    else:
        names = suite.meant_by_any(loads=True)
    (test.required if loads else test.forbidden).extend(names)
    if not names:
        test.left_out.append(f"it is not clear which skill a `tool_used` with the input_match {pattern!r} is about")


def _skills_matching(pattern: str, suite: Suite, *, loads: bool) -> list[str]:
    """The skills whose call the pattern matches, among the one under test and those that it spells out."""
    import regex

    plain = _PATTERN_SYNTAX.sub(" ", pattern[:1000]).replace("\\", "")
    plugins = re.findall(r"(\w[\w-]*):", plain)[:5] + ([] if "(?!" in pattern else ["any"])
    spelt = re.findall(r"\w[\w-]*+(?!:)", plain)[:20]

    def is_matched(name: str) -> bool:
        spellings = (name, *(f"{plugin}:{name}" for plugin in plugins))
        calls = (json.dumps({"skill": each}, separators=(",", gap)) for each in spellings for gap in (":", ": "))
        return any(regex.search(pattern, call, timeout=1) for call in calls)

    try:
        own = [suite.skill.name] if suite.skill and is_matched(suite.skill.name) else []
        if own and is_matched("0") and is_matched("z"):  # Such as `plugin:`, which fits all of a plugin's skills.
            return suite.meant_by_any(loads=loads)
        if own and loads and own[0] not in spelt and _ends_with_sibling(pattern, suite):
            own = []
        return own + [name for name in spelt if not (own and name in own[0]) and is_matched(name)]
    except (regex.error, TimeoutError, RecursionError, OverflowError) as error:
        raise Unsupported(f"its input_match cannot be used ({error})") from error


def _ends_with_sibling(pattern: str, suite: Suite) -> bool:
    """Whether the pattern ends with the name of a sibling that starts this skill's, as `pdf` starts `pdf-forms`."""
    name = re.split(r"[^\w-]", pattern)[-1]
    skill = suite.skill
    return bool(skill and skill.name.startswith(f"{name}-") and (skill.folder.parent / name / SKILL_FILE).is_file())
