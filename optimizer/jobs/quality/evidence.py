"""Words a skill's faults for the writer that revises it, within the room that its prompt has."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from optimizer.base.text import clip_at_word
from optimizer.jobs.quality.faults import Faults, Loss, ShownRun
from optimizer.jobs.quality.grading import INPUT_CHARS, OUTPUT_CHARS, file_parts, sections
from optimizer.jobs.quality.outputs import CaseRun, read_text
from optimizer.writer.excerpts import PromptSize, text_excerpt
from optimizer.writer.revising import RunEvidence

_LEAST_ROOM = 900
"""An entry that has less room shows too little, so with many entries the last are left out."""
_SAMPLE_CHARS = 300
_CODE_SUFFIXES = frozenset({".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".r", ".ps1"})
_INLINE_CODE = re.compile(r"\b(?:python3?|node|ruby|perl)\s+(?:-[ce]\s|-?\s*<<)")
_RIVALS = {"without_skill": "with no skill", "old_skill": "with an older version of the skill"}

Entry = Callable[[PromptSize], str]
"""Words one thing, in about the room that it is given."""


def evidence_of(
    faults: Faults, runs: Sequence[CaseRun], inputs: Mapping[str, Mapping[str, Path]], size: PromptSize
) -> RunEvidence:
    """`inputs` has each case's files, by its name. Only the cases at fault are shown, and the feedback is never cut."""
    tasks = {run.case.name: clip_at_word(run.prompt, size.part(0.05).chars_of(run.prompt)) for run in runs}
    first_runs: dict[tuple[str, str], ShownRun] = {}
    for run in (*faults.criticised, *faults.failed):
        first_runs.setdefault((run.case, run.aside), run)
    at_fault = dict.fromkeys([*(loss.own.case for loss in faults.losses), *(name for name, _ in first_runs)])
    texts = {
        "feedback": "\n".join(f"- On {clip_at_word(tasks.get(on, on), 200)}: {text}" for on, text in faults.complaints),
        "repeated_code": "\n".join(_repeated_code([run for run in runs if run.arm == "with_skill"])),
    }
    # Each kind has a weight, and passes on the room that it does not use.
    kinds: dict[str, tuple[int, list[Entry]]] = {
        "failures": (1, list(_failures(faults.failed, runs, tasks))),
        "input_files": (1, [partial(_inputs, tasks[name], inputs[name]) for name in at_fault if inputs[name]]),
        "lost_comparisons": (3, [partial(_loss, tasks[loss.own.case], loss) for loss in faults.losses]),
        "transcripts": (2, [partial(_transcript, tasks[run.case], run) for run in first_runs.values()]),
    }
    for name, (weight, entries) in kinds.items():
        waiting = sum(each for other, (each, some) in kinds.items() if some and other not in texts)
        texts[name] = _joined(entries, size.less(*texts.values()).part(weight / waiting)) if entries else ""
    return RunEvidence(**texts)


def _joined(entries: Sequence[Entry], size: PromptSize) -> str:
    """The entries, which share the room evenly. One that is short leaves more for those after it."""
    texts: list[str] = []
    for done, entry in enumerate(entries):
        left = size.less(*texts)
        if texts and left.room < _LEAST_ROOM:
            return "\n\n".join([*texts, f"{len(entries) - done} more did not fit here."])
        share = replace(left, room=max(left.room // (len(entries) - done), min(left.room, _LEAST_ROOM)))
        texts.append(text_excerpt(entry(share), share))
    return "\n\n".join(texts)


def _failures(failed: Sequence[ShownRun], runs: Sequence[CaseRun], tasks: Mapping[str, str]) -> Iterator[Entry]:
    """Each failed assertion once. Those that pass without the skill come first, since the skill does harm there."""
    times = Counter((run.case, grade.text) for run in failed for grade in run.failed)
    reasons = {(run.case, grade.text): grade.evidence for run in failed for grade in run.failed}
    rivals = (run for run in runs if run.arm == "without_skill")
    unaided = Counter((run.case.name, grade.text) for run in rivals for grade in run.grades if grade.passed)
    for key in sorted(times, key=lambda key: (not unaided[key], -times[key])):
        lines = [f"- Task: {clip_at_word(tasks[key[0]], 300)}", f"Failed in {times[key]} run(s): {key[1]}"]
        lines += [f"Without the skill it passed in {unaided[key]} run(s)."] if unaided[key] else []
        yield partial(text_excerpt, "\n  ".join([*lines, clip_at_word(reasons[key], 400)]))


def _inputs(task: str, files: Mapping[str, Path], size: PromptSize) -> str:
    """A file is whole if it fits, and the smallest come first. Any other is named, with its size and how it starts."""
    heading = f"Task: {clip_at_word(task, 200)}"
    size = replace(size, room=min(size.room, INPUT_CHARS)).less(heading)
    parts: list[tuple[str, str]] = []
    for name, file in sorted(files.items(), key=lambda pair: pair[1].stat().st_size):
        text, length = read_text(file, size.room + 1), f"{file.stat().st_size:,} bytes"
        if text is None:
            text = f"(a binary file of {length}, not shown)"
        elif not size.part(0.8).holds(text):
            text = f"(a text file of {length}, too long to show) It starts:\n{text[:_SAMPLE_CHARS]}"
        parts.append((f"file {name}", text))
        size = size.less(*parts[-1])
    return f"{heading}\n{sections(parts, sum(len(text) for _, text in parts))}"


def _loss(task: str, loss: Loss, size: PromptSize) -> str:
    comparison, rival = loss.comparison, _RIVALS[loss.rival.arm]
    lost = sum(each.winner == comparison.against for each in comparison.judgements)
    reasons = [*loss.judgement.reasons, *([comparison.explanation] if comparison.winner == comparison.against else [])]
    verdict = [
        f"Task: {task}",
        f"In {lost} of {len(comparison.judgements)} pair(s), the judge preferred the run {rival}.",
        f"It judged: {'; '.join(comparison.dimensions)}.",
        text_excerpt("\n".join(reasons), size.part(0.25)),
    ]
    left = size.less(*verdict).part(0.9)
    steps = f"Steps with the skill:\n{_ends_of(loss.own.steps, left.part(0.15))}"
    half = left.less(steps).part(0.45)
    outputs = [f"The losing output, with the skill:\n{_output(loss.own, half)}"]
    outputs.append(f"The winning output, {rival}:\n{_output(loss.rival, half)}")
    return "\n".join([*verdict, *outputs, steps])


def _transcript(task: str, run: ShownRun, size: PromptSize) -> str:
    start = f"Task: {task}\n{run.aside}Steps:\n{_ends_of(run.steps, size.part(0.4))}\n{run.aside}Output:\n"
    return start + _output(run, size.less(start).part(0.9))


def _output(run: ShownRun, size: PromptSize) -> str:
    """No more than the judge is shown of it."""
    parts = [("final answer", run.answer), *file_parts(run.outputs, OUTPUT_CHARS // 2)]
    chars = size.part(0.8).chars_of("".join(text for _, text in parts))
    return text_excerpt(sections(parts, min(chars, OUTPUT_CHARS // 2)), size)


def _ends_of(steps: str, size: PromptSize) -> str:
    half = min(size.chars_of(steps), INPUT_CHARS) // 2
    return steps if len(steps) <= 2 * half + 1 else f"{steps[:half]}\n…\n{steps[len(steps) - half :]}"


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
