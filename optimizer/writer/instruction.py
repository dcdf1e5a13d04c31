"""Write the line for a project's instruction file that tells an agent to load a skill, where wording is not enough."""

import re
from functools import cache
from typing import Any

from optimizer.base.words import copies_a_query
from optimizer.clients.protocol import Client
from optimizer.trials.runner import Runner
from optimizer.writer.engine import MAX_TRIES, UNFINISHED, Outputs, predict_each
from optimizer.writer.excerpts import PromptSize, body_excerpt
from optimizer.writer.proposing import train_lines
from optimizer.writer.protocol import Brief, UnusableReply
from optimizer.writer.replies import Prose, Refused

MOST_INSTRUCTION_CALLS = MAX_TRIES
"""The most writer calls that one line costs. It usually costs one."""

_MAX_CHARS = 400
_MOST_TOKENS = 80
_IMPORT = re.compile(r"(?<!\S)@\S")
"""In an instruction file, Claude Code and Gemini CLI replace `@path` with the file at that path."""


def fixed_instruction(name: str) -> str:
    """The line for a run that has no model to write one."""
    return (
        f"Before you start a task that the description of the `{name}` skill covers, load that skill, even if the task "
        "looks simple. Then follow it, and finish the task."
    )


def write_instruction(brief: Brief, client: Client, runner: Runner) -> str:
    """A model's line, from the train misses. Where it gives no usable one, the user is told, and the line is fixed."""
    skill, turns = brief.skill, [text for one in brief.train for text in (one.query, *(m.content for m in one.history))]

    def read(outputs: Outputs) -> str:
        line: str = outputs["line"]
        faults = {
            "was cut short": outputs.get(UNFINISHED),
            f"does not name the skill as {skill.name}": skill.name not in line,
            f"has {len(line)} characters, over the limit of {_MAX_CHARS}": len(line) > _MAX_CHARS,
            "has a word that starts with @, which would import a file": _IMPORT.search(line),
            "copies a request": copies_a_query(line, skill.description, turns),
        }
        if fault := next((fault for fault, found in faults.items() if found), None):
            raise Refused(fault)
        return line

    size = PromptSize.of(client, runner).less(skill.description)
    # It learns from the misses what to cover, and from every near miss what to leave alone.
    results = train_lines([one for one in brief.train if one.failed or not one.should_trigger], size.part(0.4)).text
    inputs = {
        "skill_name": skill.name,
        "skill_body": body_excerpt(skill.body, size.part(0.2) if size.compact else size.less(results)),
        "skill_description": skill.description,
        "results": results,
        "form": f'Such as "Before you ..., load the `{skill.name}` skill, then finish the task." At most 45 words.',
    }
    each = [inputs] * (MAX_TRIES if client.info.evidence == "local" else 1)  # A local model's tries are one batch.
    try:
        lines = predict_each(_signature(), client, runner, each, read=read, most_tokens=_MOST_TOKENS, insist=False)
    except UnusableReply as error:
        runner.monitor.note(f"{error.message} A standard line for the instruction file is tried in its place.")
        return fixed_instruction(skill.name)
    return next(filter(None, lines))


@cache
def _signature() -> Any:
    import dspy

    class WriteInstruction(dspy.Signature):  # type: ignore[misc]
        """Write one line for a project's instruction file, which an agent reads at the start of every session.

        The agent does some tasks unaided that it should load a skill for. The line tells it to load that skill first.

        - Name the kinds of task behind the missed requests, and only those that the skill serves. Never quote a
          request: other requests will test your line. It must not reach the requests that should not load the skill.
        - Give the skill's exact name. Name no tool and no file, since agents load skills in different ways.
        - Tell the agent to go on with the task afterwards, or it may stop once the skill has loaded.
        - Write in the language of the skill's description.
        """

        skill_name: str = dspy.InputField()
        skill_body: str = dspy.InputField(desc="its instructions")
        skill_description: str = dspy.InputField()
        results: str = dspy.InputField(desc="what the agent did with test requests")
        form: str = dspy.InputField()
        line: Prose = dspy.OutputField(desc="the line and nothing else")

    return WriteInstruction
