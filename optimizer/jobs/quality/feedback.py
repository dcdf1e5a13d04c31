"""feedback.json: what a person thought of an iteration's outputs."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.storage import write_atomic
from optimizer.queries.formats.structured import read_structured

FEEDBACK_FILE = "feedback.json"

_SUBJECT_KEYS = ("run_id", "case", "eval_name", "name", "eval_id", "id")
_TEXT_KEYS = ("feedback", "comment", "text", "note")
_NOT_SUBJECTS = ("status", "format_version", "timestamp")


def read_feedback(path: Path) -> dict[str, str]:
    """The remarks in a feedback file, or in an iteration's, by run id or case. An empty one means fine."""
    file = path / FEEDBACK_FILE if path.is_dir() else path
    if path.is_dir() and not file.exists():
        return {}
    data = read_structured(file)
    reviews = data.get("reviews", data) if isinstance(data, dict) else data
    if isinstance(reviews, dict):
        pairs = [(subject, text) for subject, text in reviews.items() if subject not in _NOT_SUBJECTS]
    elif isinstance(reviews, list) and all(isinstance(review, dict) for review in reviews):
        pairs = [(_first(review, _SUBJECT_KEYS), _first(review, _TEXT_KEYS)) for review in reviews]
    else:
        raise _wrong_shape(file)
    remarks: dict[str, str] = {}
    for subject, text in pairs:
        if subject is None or not isinstance(text, str | None):
            raise _wrong_shape(file)
        remarks[str(subject)] = f"{remarks.get(str(subject), '')}\n{text or ''}".strip()
    return remarks


def save_feedback(run_dir: Path, remarks: Mapping[str, str], *, complete: bool = False) -> None:
    """Replace an iteration's feedback, in the form that skill-creator's viewer reads.

    A remark that has not changed keeps its timestamp and its other fields.
    """
    now = datetime.now(UTC).isoformat(timespec="seconds")
    kept = _reviews_in(run_dir / FEEDBACK_FILE)
    reviews = [
        next((each for each in kept if review.items() <= each.items()), review | {"timestamp": now})
        for review in ({"run_id": subject, "feedback": text} for subject, text in remarks.items())
    ]
    document = {
        "format_version": 1,
        "reviews": reviews,
        "status": "complete" if complete else "in_progress",
    }
    write_atomic(run_dir / FEEDBACK_FILE, json.dumps(document, indent=2) + "\n")


def _reviews_in(file: Path) -> list[dict[str, Any]]:
    data = read_structured(file) if file.exists() else None
    reviews = data.get("reviews") if isinstance(data, dict) else None
    return (
        [each for each in reviews if isinstance(each, dict) and "timestamp" in each]
        if isinstance(reviews, list)
        else []
    )


def _first(review: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((review[key] for key in keys if key in review), None)


def _wrong_shape(file: Path) -> InputError:
    return InputError(
        f"{file} is not feedback that can be read.",
        'Write {"reviews": [{"run_id": "...", "feedback": "..."}]}, or a map from each case\'s name to text.',
    )
