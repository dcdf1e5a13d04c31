"""Writes an iteration's cases and runs in the form that skill-creator's aggregator and viewer read.

Neither tool takes a null for a figure: it stops, or shows a zero. So an unknown figure is left out of these files.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from optimizer.jobs.quality.iterations import ANSWER_FILE, STEPS_HEADING, TRANSCRIPT_FILE, write_json
from optimizer.jobs.quality.outputs import CaseRun, copy_out, free_name
from optimizer.jobs.quality.results import ArmSummary, CaseResult, QualityResult, RunResult, arm_folder, case_folder

_REMARKS_FILE = "about-this-run.md"
_NEVER_SHOWN = frozenset({TRANSCRIPT_FILE, "user_notes.md", "metrics.json"})
"""The viewer passes over outputs with these names."""
_FLAT_NAME_BYTES = 200
_DELTA_FORMATS = {"time_seconds": "+.1f", "tokens": "+.0f"}


def write_layout(folder: Path, result: QualityResult, runs: Sequence[CaseRun]) -> None:
    """Write a folder for each case, arm and run, and benchmark.json."""
    by_folder, ids = {run.folder: run for run in runs}, _eval_ids(result.cases)
    for case in result.cases:
        metadata = {
            "eval_id": ids[case.name],
            "eval_name": case.name,
            "prompt": case.prompt,
            "assertions": case.assertions,
            "kind": case.kind,
        }
        write_json(folder / case_folder(case.name) / "eval_metadata.json", metadata)
        for arm in case.pass_rates:
            # The viewer looks no higher than a run's parent.
            write_json(folder / case_folder(case.name) / arm_folder(arm) / "eval_metadata.json", metadata)
        for record in case.runs:
            _write_run(folder / record.folder, record, by_folder[record.folder])
    write_json(folder / "benchmark.json", _benchmark(result, ids))


def _eval_ids(cases: Sequence[CaseResult]) -> Mapping[str, int | str]:
    """Each case's id, by its name. Both tools sort the ids and group by them, and the viewer takes them for HTML.

    So numbers beside text become text, and where ids repeat or hold markup, the names take their place.
    """
    all_numbers = all(isinstance(case.id, int) for case in cases)
    ids = {case.name: case.id if all_numbers else str(case.id) for case in cases}
    is_usable = len(set(ids.values())) == len(ids) and not any(re.search("[<&]", str(each)) for each in ids.values())
    return ids if is_usable else {name: name for name in ids}


def _write_run(folder: Path, record: RunResult, run: CaseRun) -> None:
    _write_outputs(folder / "outputs", record, run)
    ending = f"\n## Failure\n\n{record.error}\n" if record.error else ""
    transcript = f"## Eval Prompt\n\n{run.prompt}{STEPS_HEADING}{run.transcript}\n{ending}"
    (folder / TRANSCRIPT_FILE).write_bytes(transcript.encode(errors="replace"))
    timing = {
        "total_tokens": record.tokens,
        "duration_ms": round(run.session.seconds * 1000),
        "total_duration_seconds": run.session.seconds,
    }
    write_json(folder / "timing.json", _known(timing))
    # The aggregator would score a grading.json that has no rate as zero. It passes over a run that has no such file.
    write_json(folder / ("unscored.json" if record.pass_rate is None else "grading.json"), _grading(record))


def _write_outputs(folder: Path, record: RunResult, run: CaseRun) -> None:
    """The viewer shows only the files that lie directly in the folder, so each of the others gets a copy there."""
    folder.mkdir(parents=True)
    if work := run.work:
        saved = {path: work.outputs[name] for name, path in work.saved_names().items()}
        copy_out(saved, folder)
        (folder / free_name(ANSWER_FILE, work.outputs)).write_bytes(work.answer.encode())
        for path, file in saved.items():
            if file and (PurePosixPath(path).parent.name or path in _NEVER_SHOWN):
                flat = path.replace("/", "__").encode()[-_FLAT_NAME_BYTES:].decode(errors="ignore")
                shutil.copyfile(file, _unused(folder, flat))
    remarks = [f"The session failed. {record.error}"] if record.error else []
    remarks += [f"{each.name} was not kept ({each.note})." for each in record.outputs if each.path is None]
    if remarks:
        _unused(folder, _REMARKS_FILE).write_bytes("\n\n".join(remarks).encode() + b"\n")


def _unused(folder: Path, name: str) -> Path:
    """A path with this name or, where a file has that, with a number before it. The viewer goes by the ending."""
    names = (f"{number}_{name}" if number > 1 else name for number in count(1))
    return next(folder / each for each in names if not (folder / each).exists())


def _grading(run: RunResult) -> dict[str, Any]:
    scored = [grade for grade in run.grades if grade.passed is not None]
    passed = sum(bool(grade.passed) for grade in scored)
    return {
        "expectations": [grade.model_dump() for grade in scored],
        "summary": {"passed": passed, "failed": len(scored) - passed, "total": len(scored), "pass_rate": run.pass_rate},
        "unscored": [grade.model_dump() for grade in run.grades if grade.passed is None],
        "error": run.error,
    }


def _benchmark(result: QualityResult, ids: Mapping[str, int | str]) -> dict[str, Any]:
    """The viewer compares the first two arms of `run_summary`, which are those of the lift."""
    summary = {arm: _measured(each) for arm, each in result.run_summary.items()}
    own, baseline = summary["with_skill"], summary["without_skill"]
    delta = {} if result.lift is None else {"pass_rate": f"{result.lift:+.2f}"}
    for name in (name for name in _DELTA_FORMATS if name in own and name in baseline):
        delta[name] = format(own[name]["mean"] - baseline[name]["mean"], _DELTA_FORMATS[name])
    return {
        "metadata": {
            "skill_name": result.skill.name,
            "skill_path": str(result.skill.path),
            "executor_model": result.client.label,
            "analyzer_model": result.writer.label if result.writer else None,
            "timestamp": result.created,
            "evals_run": list(ids.values()),
            "runs_per_configuration": result.runs,
        },
        "runs": [
            _row(case, ids[case.name], run) for case in result.cases for run in case.runs if run.pass_rate is not None
        ],
        "run_summary": {**summary, "delta": delta},
        "lift": result.lift,
        "lift_interval": result.lift_interval,
        "notes": [f"{each.message} ({'; '.join(each.evidence)})" for each in (*result.diagnosis, *result.flags)],
    }


def _measured(summary: ArmSummary) -> dict[str, Any]:
    figures = summary.model_dump().items()
    return {name: each for name, each in figures if not isinstance(each, dict) or each["mean"] is not None}


def _row(case: CaseResult, eval_id: int | str, run: RunResult) -> dict[str, Any]:
    grading = _grading(run)
    return {
        "eval_id": eval_id,
        "eval_name": case.name,
        "configuration": run.arm,
        "run_number": run.number,
        "result": _known({**grading["summary"], "time_seconds": run.seconds, "tokens": run.tokens}),
        "expectations": grading["expectations"],
        "notes": [],
    }


def _known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
