"""`--revise`: ask the writer for a better body, warn of its faults, and decide whether to offer it."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.words import copied_phrases
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.evidence import evidence_of
from optimizer.jobs.quality.faults import Faults
from optimizer.jobs.quality.outputs import CaseRun, read_text
from optimizer.jobs.quality.results import CaseResult, Revision
from optimizer.jobs.quality.scores import blind_tally, difference, headline_cases
from optimizer.queries.model import Case
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.revising import revise_body, room_for_evidence

_INPUT_CHARS = 50_000
_COPIED_WORDS = 6


def revise(
    skill: Skill,
    faults: Faults,
    runs: Sequence[CaseRun],
    inputs: Mapping[str, Mapping[str, Path]],
    runner: Runner,
    writer: Client,
) -> tuple[Skill, Revision]:
    """Revise the body for the faults that were found in these runs. `inputs` has each case's files, by its name."""
    evidence = evidence_of(faults, runs, inputs, room_for_evidence(writer, runner, skill))
    proposal = revise_body(writer, runner, skill, evidence)
    cases = list({run.case.name: run.case for run in runs}.values())
    lines = difflib.unified_diff(skill.body.splitlines(), proposal.body.splitlines(), "before", "after", lineterm="")
    return replace(skill, body=proposal.body), Revision(
        explanation=proposal.explanation,
        helpers=f"{evidence.repeated_code}\n{proposal.helpers}".strip(),
        diff="\n".join(lines),
        warnings=(*proposal.notices, *warnings(skill.body, proposal.body, cases)),
        lost_cases=tuple(dict.fromkeys(loss.own.case for loss in faults.losses)),
    )


def why_not_offered(revision: Revision, cases: Sequence[CaseResult]) -> Notice | None:
    """The warning for a revision that did worse than the user's present version, or may have. Otherwise None."""

    def refusal(reason: str, next_step: str = "Keep your version, or give feedback and revise again.") -> Notice:
        return Notice(
            code="not_offered", message=f"The revision is not offered, because {reason}.", next_step=next_step
        )

    main, fair = headline_cases(cases), [case for case in cases if case.kind != "negative"]
    run_again = "Fix what failed and run the same command again."
    # Missing-input cases are outside the headline figures, but the body decides how they go.
    for judged, which in ((main, ""), (fair, ", counting missing-input cases")):
        size, _, at_worst = difference(judged, "with_skill", "old_skill")
        if size is not None and size < 0:
            return refusal(f"it scored {-100 * size:.0f} points lower than your present version{which}")
        if at_worst is not None and (size is None or at_worst < 0):
            reason = "too many scores are missing to compare it with your present version"
            return refusal(reason, run_again)
    tally = blind_tally(cases)
    if revision.lost_cases and tally.lost > tally.won:
        return refusal("it was made for lost blind comparisons, and the judge preferred your present version")
    if revision.lost_cases and tally.lost + tally.unjudged > tally.won:
        return refusal("too many blind comparisons failed to tell whether it beats your present version", run_again)
    if not difference(main, "with_skill", "old_skill").size and tally.lost > tally.won:
        return refusal("it scored no higher than your present version, and the blind judge preferred yours")
    return None


def warnings(before: str, after: str, cases: Sequence[Case]) -> Iterator[Notice]:
    """What to look at in a new body before applying it."""
    if copied := _copied(before, after, cases):
        message = "The revision holds values from the test cases, so its score may not carry over to other tasks."
        yield notice("copies_test_values", message, "Put general wording in their place.", copied)
    old, new = before.split(), iter(after.split())
    if len(after.split()) > len(old) and all(word in new for word in old):
        message = f"The revision only adds: {len(after.split()) - len(old):,} more words, and none taken out."
        yield notice("only_grows", message, "Look for older instructions that are no longer needed.")
    if len(after) < len(before) / 2:
        message = "The revision drops over half of the body. The cases may not test what was cut."
        yield notice("drops_much", message, "Read the diff before you apply it.")


def _copied(before: str, after: str, cases: Sequence[Case]) -> list[str]:
    """The figures and phrases that the revision brings in from the cases' prompts, inputs and checked values."""
    texts = []
    for case in cases:
        values = [each.value for each in case.assertions if each.check in ("contains", "not_contains")]
        inputs = [read_text(file, _INPUT_CHARS) or "" for file in case.files.values()]
        inline = [content.decode(errors="replace") for content in case.inline_files.values()]
        texts += [case.prompt, case.expected_output, *values, *inputs, *inline]
    tested = "\n".join(texts)
    figures = _figures(after) & _figures(tested) - _figures(before)
    phrases = copied_phrases(after, tested, _COPIED_WORDS, original=before)
    literals = {
        each.value
        for case in cases
        for each in case.assertions
        if each.check == "contains" and len(each.value) > 3 and each.value in after and each.value not in before
    }
    return [*sorted(figures | literals), *phrases]


def _figures(text: str) -> set[str]:
    """Versions, dates, ids and amounts: the words with three digits or more."""
    return {word for word in re.findall(r"\w[\w.-]*\w", text) if sum(map(str.isdigit, word)) >= 3}
