"""`--revise`: ask the writer for a better body, warn of its faults, and decide whether to offer it."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from optimizer.base.documents import Notice, notice
from optimizer.base.text import clip_at_word
from optimizer.base.words import copied_phrases
from optimizer.clients.protocol import Client
from optimizer.jobs.quality.grading import show_output
from optimizer.jobs.quality.outputs import CaseRun, read_text
from optimizer.jobs.quality.results import CaseResult, Revision, names_case
from optimizer.jobs.quality.scores import difference, headline_cases
from optimizer.queries.model import Case
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.revising import revise_body

_MOST_FAILURES = 40
_MOST_TRANSCRIPTS = 4
_TRANSCRIPT_CHARS = 2500
_INPUT_CHARS = 50_000
_COPIED_WORDS = 6
_CODE_SUFFIXES = frozenset({".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".r", ".ps1"})
_INLINE_CODE = re.compile(r"\b(?:python3?|node|ruby|perl)\s+(?:-[ce]\s|-?\s*<<)")


def revise(
    skill: Skill, runs: Sequence[CaseRun], remarks: Mapping[str, str], runner: Runner, writer: Client
) -> tuple[Skill, Revision] | None:
    """Revise the body from the skill's graded runs and the user's remarks. None if neither shows a fault."""
    # These runs force the skill on a negative case. In real use the description keeps it away, whatever the body says.
    failed = [run for run in runs if run.case.kind != "negative" and any(g.passed is False for g in run.grades)]
    cases = {run.case.name: run.case for run in runs}
    complaints = [(_case_of(subject, list(cases.values())), subject, text) for subject, text in remarks.items() if text]
    if not failed and not complaints:
        return None
    troubled = {case.name for case, _, _ in complaints if case}
    shown = {run.case.name: run for run in reversed([*failed, *(run for run in runs if run.case.name in troubled)])}
    repeated = list(_repeated_code(runs))
    proposal = revise_body(
        writer,
        runner,
        skill,
        failures="\n".join(_failures(failed)),
        feedback="\n".join(
            f"- On {clip_at_word(case.prompt, 200) if case else who}: {text}" for case, who, text in complaints
        ),
        transcripts="\n\n".join(map(_account, list(reversed(shown.values()))[:_MOST_TRANSCRIPTS])),
        repeated_code="\n".join(repeated),
    )
    lines = difflib.unified_diff(skill.body.splitlines(), proposal.body.splitlines(), "before", "after", lineterm="")
    return replace(skill, body=proposal.body), Revision(
        explanation=proposal.explanation,
        helpers="\n".join([*repeated, proposal.helpers]).strip(),
        diff="\n".join(lines),
        warnings=tuple(warnings(skill.body, proposal.body, list(cases.values()))),
    )


def why_not_offered(cases: Sequence[CaseResult]) -> Notice | None:
    """The warning for a revision that did worse than the user's present version, or may have. Otherwise None."""

    def refusal(reason: str, next_step: str = "Keep your version, or give feedback and revise again.") -> Notice:
        return Notice(
            code="not_offered", message=f"The revision is not offered, because {reason}.", next_step=next_step
        )

    main = headline_cases(cases)
    # Missing-input cases are outside the headline figures, but the body decides how they go.
    for judged, which in ((main, ""), ([c for c in cases if c.kind != "negative"], ", counting missing-input cases")):
        size, _, at_worst = difference(judged, "with_skill", "old_skill")
        if size is not None and size < 0:
            return refusal(f"it scored {-100 * size:.0f} points lower than your present version{which}")
        if at_worst is not None and (size is None or at_worst < 0):
            reason = "too many scores are missing to compare it with your present version"
            return refusal(reason, "Fix what failed and run the same command again.")
    winners = Counter(case.comparison.winner for case in main if case.comparison)
    if not difference(main, "with_skill", "old_skill").size and winners["old_skill"] > winners["with_skill"]:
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


def _case_of(subject: str, cases: Sequence[Case]) -> Case | None:
    return next((case for case in cases if names_case(subject, case.name, case.id)), None)


def _failures(runs: Sequence[CaseRun]) -> Iterator[str]:
    found = [(run.case.prompt, grade) for run in runs for grade in run.grades if grade.passed is False]
    evidence = {(prompt, grade.text): grade.evidence for prompt, grade in found}
    for (prompt, text), times in Counter((prompt, grade.text) for prompt, grade in found).most_common(_MOST_FAILURES):
        task, why = clip_at_word(prompt, 300), clip_at_word(evidence[prompt, text], 400)
        yield f"- Task: {task}\n  Failed in {times} run(s): {text}\n  {why}"


def _account(run: CaseRun) -> str:
    """One run's task, steps and output, shortened for the writer."""
    steps, half = run.transcript, _TRANSCRIPT_CHARS // 2
    steps = steps if len(steps) <= _TRANSCRIPT_CHARS else f"{steps[:half]}\n…\n{steps[-half:]}"
    output = show_output(run.work, _TRANSCRIPT_CHARS) if run.work else ""
    return f"Task: {clip_at_word(run.prompt, 600)}\nSteps:\n{steps}\nOutput:\n{output}"


def _repeated_code(runs: Sequence[CaseRun]) -> Iterator[str]:
    """Scripts that several runs wrote though no task names them, and programs that they typed into a shell."""
    written = Counter(
        name
        for run in runs
        for name in {PurePosixPath(path).name for path in (run.work.outputs if run.work else ())}
        if PurePosixPath(name).suffix.lower() in _CODE_SUFFIXES and name not in run.prompt
    )
    yield from (f"{times} of {len(runs)} runs wrote {name}." for name, times in written.most_common(5) if times > 1)
    typed = [
        next((each.detail for each in run.session.actions if _INLINE_CODE.search(each.detail)), "") for run in runs
    ]
    if len(examples := [command for command in typed if command]) > 1:
        example = clip_at_word(examples[0], 200)
        yield f"{len(examples)} of {len(runs)} runs typed a program into the shell, such as: {example}"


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
