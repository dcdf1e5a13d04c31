"""The files of an iteration, under the names that skill-creator's aggregator and viewer read."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from optimizer.jobs.quality.results import CaseResult, QualityResult, RunResult, case_folder
from optimizer.jobs.quality.running import Run
from optimizer.jobs.quality.tally import free_name, run_folder, saved_names
from optimizer.jobs.quality.work import copy_out

ANSWER_FILE = "final-answer.md"
_DELTA_FORMATS = {"pass_rate": "+.2f", "time_seconds": "+.1f", "tokens": "+.0f"}


def write_layout(folder: Path, result: QualityResult, runs: Sequence[Run]) -> None:
    by_folder = {run_folder(run): run for run in runs}
    for case in result.cases:
        metadata = {
            "eval_id": case.id,
            "eval_name": case.name,
            "prompt": case.prompt,
            "assertions": case.assertions,
            "kind": case.kind,
        }
        write_json(folder / case_folder(case.name) / "eval_metadata.json", metadata)
        for arm in case.pass_rates:
            # The viewer looks no higher than a run's parent.
            write_json(folder / case_folder(case.name) / arm / "eval_metadata.json", metadata)
        for record in case.runs:
            _write_run(folder / record.folder, record, by_folder[record.folder])
    write_json(folder / "benchmark.json", _benchmark(result))


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps({"format_version": 1, **document}, indent=2).encode() + b"\n")


def _write_run(folder: Path, record: RunResult, run: Run) -> None:
    outputs = folder / "outputs"
    outputs.mkdir(parents=True)
    if run.work:
        saved = saved_names(run.work)
        copy_out({saved[name]: file for name, file in run.work.outputs.items()}, outputs)
        (outputs / free_name(ANSWER_FILE, run.work)).write_bytes(run.work.answer.encode())
    ending = f"\n## Failure\n\n{record.error}\n" if record.error else ""
    transcript = f"## Eval Prompt\n\n{run.prompt}\n\n## Steps\n\n{run.transcript}\n{ending}"
    (folder / "transcript.md").write_bytes(transcript.encode(errors="replace"))
    timing = {
        "total_tokens": record.tokens,
        "duration_ms": round(run.session.seconds * 1000),
        "total_duration_seconds": run.session.seconds,
    }
    write_json(folder / "timing.json", _known(timing))
    # The aggregator would score a grading.json that has no rate as zero. It passes over a run that has no such file.
    write_json(folder / ("unscored.json" if record.pass_rate is None else "grading.json"), _grading(record))


def _grading(run: RunResult) -> dict[str, Any]:
    scored = [grade for grade in run.grades if grade.passed is not None]
    passed = sum(bool(grade.passed) for grade in scored)
    return {
        "expectations": [grade.model_dump() for grade in scored],
        "summary": {"passed": passed, "failed": len(scored) - passed, "total": len(scored), "pass_rate": run.pass_rate},
        "unscored": [grade.model_dump() for grade in run.grades if grade.passed is None],
        "error": run.error,
    }


def _benchmark(result: QualityResult) -> dict[str, Any]:
    summary = {arm: each.model_dump() for arm, each in result.run_summary.items()}
    means = {name: [summary[arm][name]["mean"] for arm in ("with_skill", "without_skill")] for name in _DELTA_FORMATS}
    delta = {name: format(pair[0] - pair[1], _DELTA_FORMATS[name]) for name, pair in means.items() if None not in pair}
    return {
        "metadata": {
            "skill_name": result.skill.name,
            "skill_path": str(result.skill.path),
            "executor_model": result.client.label,
            "analyzer_model": result.writer.label if result.writer else None,
            "timestamp": result.created,
            "evals_run": [case.id for case in result.cases],
            "runs_per_configuration": result.runs,
        },
        "runs": [_row(case, run) for case in result.cases for run in case.runs if run.pass_rate is not None],
        "run_summary": {**summary, "delta": delta},
        "lift": result.lift,
        "lift_interval": result.lift_interval,
        "notes": [" ".join((each.message, *each.evidence)) for each in (*result.diagnosis, *result.flags)],
    }


def _row(case: CaseResult, run: RunResult) -> dict[str, Any]:
    grading = _grading(run)
    return {
        "eval_id": case.id,
        "eval_name": case.name,
        "configuration": run.arm,
        "run_number": run.number,
        "result": _known({**grading["summary"], "time_seconds": run.seconds, "tokens": run.tokens}),
        "expectations": grading["expectations"],
        "notes": [],
    }


def _known(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those tools add the figures up, and take a missing key better than a null."""
    return {name: value for name, value in values.items() if value is not None}
