"""Write one skill's description: the model writer and the offline writer."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from optimizer.base.words import plain
from optimizer.clients.protocol import Client
from optimizer.offline.estimate import judged_text
from optimizer.offline.outline import read_outline
from optimizer.offline.statements import statements
from optimizer.offline.vagueness import is_vague
from optimizer.offline.writer import compose, rewrite
from optimizer.skills.model import Skill
from optimizer.trials.languages import language_of
from optimizer.trials.runner import Runner
from optimizer.writer.engine import UNFINISHED, Outputs, predict, predict_each
from optimizer.writer.excerpts import PromptSize, note_if_abridged
from optimizer.writer.instruction import fixed_instruction, write_instruction
from optimizer.writer.proposing import (
    as_written,
    length_rule,
    most_tokens,
    proposal_inputs,
    propose_signature,
    refuse_echo,
    strategy_text,
)
from optimizer.writer.protocol import Brief, NothingNew, Writer, Written
from optimizer.writer.replies import Flawed, Prose, Refused
from optimizer.writer.strategies import choose_strategies


def open_writer(client: Client, runner: Runner, seed: int = 0) -> Writer:
    """The writer for a client. A model's calls are paid for through `runner`, and only once it is asked."""
    return ModelWriter(client, runner) if client.info.has_model else OfflineWriter(seed)


@dataclass(frozen=True)
class ModelWriter:
    """The `Writer` that asks a language model."""

    client: Client
    runner: Runner

    def propose(self, brief: Brief, count: int) -> list[Written]:
        skill, size = brief.skill, PromptSize.of(self.client, self.runner)
        signature, inputs = propose_signature(compact=size.compact), proposal_inputs(brief, size)
        if not brief.attempts:
            note_if_abridged(inputs["skill_body"], skill, self.runner)

        def read(outputs: Outputs) -> Written:
            written = as_written(outputs["description"], skill, signature, size, outputs.get(UNFINISHED, ""))
            if (chars := len(written.description)) > brief.max_chars:
                raise Flawed(f"has {chars} characters, over the limit of {brief.max_chars}", written)
            return written

        strategies = choose_strategies([skill.with_description(brief.current)], brief.train, brief.attempts, count)
        each = [inputs | {"strategy": strategy_text(strategy, size)} for strategy in strategies]
        tokens = most_tokens(skill.description, size)
        replies = predict_each(
            signature, self.client, self.runner, each, read=read, most_tokens=tokens, insist=brief.insist
        )
        different: dict[str, Written] = {}
        for strategy, written in zip(strategies, replies, strict=True):
            if written:
                different.setdefault(plain(written.description), replace(written, strategy=strategy))
        return list(different.values())

    def propose_instruction(self, brief: Brief) -> str:
        return write_instruction(brief, self.client, self.runner)

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        signature, size = _repair_signature(), PromptSize.of(self.client, self.runner)

        def read(outputs: Outputs) -> str:
            text: str = outputs["description"]
            refuse_echo(text, skill, signature)
            if len(text) > max_chars:
                raise Refused(f"has {len(text)} characters, over the limit of {max_chars}")
            return text

        inputs = {
            "skill_name": skill.name,
            "full_text": skill.description,
            "clipped_text": clipped,
            "length": length_rule(max_chars, skill.description, size),
        }
        return predict(signature, self.client, self.runner, inputs, read=read)


@dataclass(frozen=True)
class OfflineWriter:
    """The `Writer` that needs no model. It only reuses what the author wrote in the body."""

    seed: int = 0

    def propose(self, brief: Brief, count: int) -> list[Written]:
        # A query that the client got wrong counts twice, because the estimate alone may see nothing amiss with it.
        weighted = [one for one in brief.train for _ in range(1 + one.failed)]
        queries = [(judged_text(one.query, one.history), one.should_trigger) for one in weighted]
        tried = {brief.current, *(attempt.description for attempt in brief.attempts)}
        skill, language = brief.skill, _language_of_body(brief.skill)
        if language != "English":
            skill = replace(skill, body="")  # Sentences of the description can still be dropped.
        vague = is_vague(brief.skill)
        write = compose if vague else rewrite
        if text := write(skill, queries, avoid=tried, max_chars=brief.max_chars, seed=self.seed):
            return [Written(text)]
        if language != "English":
            raise NothingNew(f"The offline writer reads only English, and the skill's body is in {language}.")
        if not statements(skill.name, skill.body) or (vague and not brief.attempts):
            raise NothingNew(
                "The offline writer found too little in the body that says what the skill does or when to use it, "
                f'for a text of up to {brief.max_chars:,} characters. It can use a "When to use" list, if you add one.'
            )
        raise NothingNew("The offline writer found nothing more in the body that suits the train queries better.")

    def propose_instruction(self, brief: Brief) -> str:
        return fixed_instruction(brief.skill.name)

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        """Clauses are cut only where the rest stays grammatical, so there is nothing to mend."""
        return clipped


def _language_of_body(skill: Skill) -> str:
    """An English body may quote many requests in other languages, so it is English if what would be used of it is."""
    if language_of(" ".join(each.text for each in statements(skill.name, skill.body))) == "English":
        return "English"
    return language_of(read_outline(skill.body).scope_text()) or "English"


@cache
def _repair_signature() -> Any:
    import dspy

    class RepairDescription(dspy.Signature):  # type: ignore[misc]
        """Mend the wording of a skill's description, from which clauses were cut to save room.

        An agent reads it to decide when to load the skill. Make the clipped text read well within the length given. Keep
        its key terms and its exclusions, and add no claim. Write one plain paragraph, in the same language.
        """  # noqa: E501

        skill_name: str = dspy.InputField()
        full_text: str = dspy.InputField(desc="the description before the cuts")
        clipped_text: str = dspy.InputField()
        length: str = dspy.InputField()
        description: Prose = dspy.OutputField(desc="the mended description and nothing else")

    return RepairDescription
