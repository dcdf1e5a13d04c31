"""Read a Vally eval spec, usually `eval.yaml`: a list of `stimuli`, each a prompt with its graders."""

import re
from typing import Any

from optimizer.queries.formats.files import Parsed
from optimizer.queries.model import NO_SKILL
from optimizer.queries.other_tools.suite import Suite, Test, mapping, matches, not_applied, output_path, texts
from optimizer.queries.rows import Fields, as_text, listed, truth

_OWN_KEYS = frozenset(
    {"name", "prompt", "turns", "graders", "rubric", "constraints", "environment", "agent_environment", "tags"}
)
_TEXT_GRADER = re.compile(r"(output|file)-(not-)?(contains|matches|exists)")


def recognises(parsed: Parsed) -> bool:
    stimuli = listed(mapping(parsed.document).get("stimuli"))
    return any(mapping(each).keys() & {"prompt", "turns", "graders"} for each in stimuli)


def read(parsed: Parsed, suite: Suite) -> None:
    spec = parsed.document
    stimuli = list(map(mapping, listed(spec["stimuli"])))
    # Some projects mark the stimuli that the skill should leave alone, and it should load for all the others.
    marks_negatives = any("expect_activation" in stimulus for stimulus in stimuli)
    for number, stimulus in enumerate(stimuli, 1):
        test = Test(f"stimuli, row {number}", as_text(stimulus.get("name")))
        test.fields = {name: value for name, value in stimulus.items() if name not in _OWN_KEYS}
        test.fields["metadata"] = mapping(spec.get("tags")) | mapping(stimulus.get("tags"))
        if not isinstance(stimulus.get("tags"), dict | None):
            test.fields["tags"] = stimulus["tags"]
        test.left_out += not_applied(stimulus, "simulation attachments")
        _read_prompt(stimulus, test)
        for holder in (spec, stimulus):
            _read_environment(Fields(holder).get("environment agent_environment"), test)
            for grader in listed(holder.get("graders")):
                _read_grader(mapping(grader), test)
        test.assertions += texts(stimulus.get("rubric"))
        constraints = mapping(stimulus.get("constraints"))
        _expect(test, constraints.get("expect_skills"), constraints.get("reject_skills"))
        test.ungraded += not_applied(constraints, "expect_tools reject_tools max_turns max_tokens max_duration")
        test.ungraded += not_applied(mapping(spec.get("scoring")), "weights") if test.assertions else []
        if marks_negatives and not test.required and not any(map(suite.is_own, test.forbidden)):
            test.fields.setdefault("expect_activation", True)
        suite.add(test)


def _read_prompt(stimulus: dict[str, Any], test: Test) -> None:
    turns = listed(stimulus.get("turns")) or [stimulus.get("prompt")]
    test.prompt = turns[0]
    if len(turns) > 1:
        test.unreadable = "it has several `turns`, and the replies between them are not in the file"
    elif not isinstance(test.prompt, str):
        test.unreadable = "it has no `prompt` that is a text"


def _read_environment(environment: Any, test: Test) -> None:
    if isinstance(environment, str):
        test.left_out.append(f"the environment `{environment}` is defined in another file, and is not set up")
    for file in map(mapping, listed(mapping(environment).get("files"))):
        test.inputs.append((as_text(file.get("src")), as_text(file.get("dest") or file.get("src"))))
    test.left_out += not_applied(mapping(environment), "commands git mcpServers env")


def _expect(test: Test, required: Any, forbidden: Any) -> None:
    test.required += texts(required) + ([NO_SKILL] if "*" in texts(forbidden) else [])
    test.forbidden += [name for name in texts(forbidden) if name != "*"]


def _read_grader(grader: dict[str, Any], test: Test) -> None:
    kind, config = as_text(grader.get("type")), mapping(grader.get("config"))
    if kind == "skill-invocation":
        _expect(test, config.get("required"), config.get("disallowed"))
        if not (config.get("required") or config.get("disallowed")):
            test.unreadable = "its `skill-invocation` has no `required` or `disallowed` under `config`"
    elif kind in ("prompt", "panel"):
        test.assertions += texts(config.get("prompt"))  # Without one, it judges by the stimulus's rubric.
    elif kind in ("completed", "exit-success"):
        test.assertions.append({"type": "regex", "pattern": r"\S", "text": "Gives an answer"})
    elif found := _TEXT_GRADER.fullmatch(kind):
        path = output_path(config.get("path")) if found[1] == "file" else ""
        common: dict[str, Any] = {"file": path, "negate": bool(found[2] or truth(config.get("negate")))}
        if found[3] == "matches":
            test.assertions.append(matches(config.get("pattern"), **common))
        elif found[3] == "contains":
            value, exact = Fields(config).get("substring value"), config.get("case_sensitive", bool(path))
            test.assertions.append({"type": "contains", "value": value, "ignore_case": not truth(exact), **common})
        else:
            test.assertions.append({"type": "file_exists", **common})
        if "*" in path and found[3] != "exists":
            test.ungraded.append(f"only the first file that fits {config['path']} is read")
    else:
        test.ungraded.append(f"the grader `{kind}` is not run")
