"""From graded runs to the records of a result."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from optimizer.base.text import encodable
from optimizer.jobs.quality.findings import layer_at_fault
from optimizer.jobs.quality.results import CaseResult, Comparison, OutputFile, RunResult, case_folder
from optimizer.jobs.quality.running import Run
from optimizer.jobs.quality.summary import mean, pass_rate
from optimizer.jobs.quality.work import Work, read_text
from optimizer.queries.model import Case
from optimizer.skills.model import SKILL_FILE

PREVIEW_CHARS = 4000
_MOST_PREVIEWS = 8


def run_folder(run: Run) -> str:
    return f"{case_folder(run.case.name)}/{run.arm}/run-{run.number}"


def saved_names(work: Work) -> dict[str, str]:
    """Each output's path under outputs/. No client may find a SKILL.md there."""
    saved = {}
    for name in work.outputs:
        saved[name] = name
        if PurePosixPath(name).name.lower() == SKILL_FILE.lower():
            saved[name] = free_name(f"{name}.txt", work)
    return saved


def free_name(name: str, work: Work) -> str:
    """This path, or one like it, that no output has."""
    taken = {
        path.as_posix().lower() for out in work.outputs for path in (PurePosixPath(out), *PurePosixPath(out).parents)
    }
    path = PurePosixPath(name)
    while path.as_posix().lower() in taken:
        path = path.with_name(f"_{path.name}")
    return path.as_posix()


def tally(cases: Sequence[Case], runs: Sequence[Run], comparisons: Mapping[str, Comparison]) -> tuple[CaseResult, ...]:
    arms = list(dict.fromkeys(run.arm for run in runs))
    by_case: dict[str, list[RunResult]] = {case.name: [] for case in cases}
    for run in sorted(runs, key=lambda run: (arms.index(run.arm), run.number)):
        by_case[run.case.name].append(_run_result(run))
    results = (
        CaseResult(
            id=case.id,
            name=case.name,
            hash=case.hash,
            kind=case.kind,
            prompt=case.prompt,
            expected_output=case.expected_output,
            inputs=tuple(map(encodable, case.inputs)),
            assertions=tuple(assertion.text for assertion in case.assertions),
            pass_rates={arm: mean(run.pass_rate for run in by_case[case.name] if run.arm == arm) for arm in arms},
            runs=tuple(by_case[case.name]),
            comparison=comparisons.get(case.name),
        )
        for case in cases
    )
    return tuple(result.model_copy(update={"layer": layer_at_fault(result)}) for result in results)


def _run_result(run: Run) -> RunResult:
    folder, session, work = run_folder(run), run.session, run.work
    bare = RunResult(id=folder.replace("/", "-"), arm=run.arm, number=run.number, folder=folder, loaded=run.loaded)
    if work is None:
        failure = session.failure
        cause = f"{failure.kind.replace('_', ' ')}: {failure.message}" if failure else "The session did not end."
        return bare.model_copy(update={"error": encodable(cause)})
    usage = session.usage if session.usage and session.usage.input_tokens + session.usage.output_tokens else None
    return bare.model_copy(
        update={
            "pass_rate": pass_rate(run.grades),
            "grades": run.grades,
            "answer": _preview(work.answer),
            "outputs": _outputs(work, folder),
            "changed_inputs": work.collected.changed_inputs,
            "seconds": session.seconds,
            "turns": session.turns or None,
            "input_tokens": usage.input_tokens if usage else None,
            "output_tokens": usage.output_tokens if usage else None,
        }
    )


def _outputs(work: Work, folder: str) -> tuple[OutputFile, ...]:
    saved, outputs = saved_names(work), []
    for place, name in enumerate(sorted(work.outputs, key=lambda name: (name.count("/"), name))):
        file, left = work.outputs[name], work.collected.outputs[name]
        text = read_text(file, PREVIEW_CHARS + 1) if file and place < _MOST_PREVIEWS else None
        path = f"{folder}/outputs/{saved[name]}" if file else None
        preview = None if text is None else _preview(text)
        outputs.append(OutputFile(name=name, size=left.size, path=path, preview=preview, note=left.note))
    return tuple(outputs)


def _preview(text: str) -> str:
    return text if len(text) <= PREVIEW_CHARS else text[:PREVIEW_CHARS] + "…"
