"""The report of `apply`: what it changed, and how to reverse that."""

from difflib import unified_diff

from optimizer.jobs.apply import ApplyResult
from optimizer.reports import words
from optimizer.reports.blocks import Limit, LineDiff, Notices, Paragraph, Report, Section, Span
from optimizer.skills.model import Edit

OUTCOMES = {
    "applied": "Applied. SKILL.md has the new text.",
    "undone": "Undone. SKILL.md has its earlier text.",
    "already_applied": "This run is already applied. No file was changed.",
    "already_undone": "This run is already undone. No file was changed.",
    "nothing_to_apply": "This run proposes no new text, so there is nothing to apply. No file was changed.",
}


def report(result: ApplyResult) -> Report:
    files = len({edit.path for edit in result.edits})
    several = (
        f"{result.status.title()}. {files} skills have their {'earlier' if result.status == 'undone' else 'new'} text."
    )
    outcome = Paragraph(several if files > 1 else OUTCOMES[result.status])
    if result.status not in ("applied", "undone"):
        return Report(result, intro=[Notices(result.notices)], conclusion=[outcome])
    if result.status == "undone":
        verb, purpose, command = "Restored", "To apply it again: ", words.command("apply", result.run_dir)
    else:
        verb, purpose, command = "Wrote", "To take it back: ", words.command("apply", result.run_dir, "--undo")
    return Report(
        result,
        intro=[Notices(result.notices)],
        body=[Section(f"{verb} the {e.part} in {words.short_path(e.path)}", [_changed_lines(e)]) for e in result.edits],
        conclusion=[outcome, Paragraph([Span(purpose, "strong"), command])],
    )


def _changed_lines(edit: Edit) -> LineDiff:
    diff = list(unified_diff(edit.before.splitlines(), edit.after.splitlines(), n=0, lineterm=""))[2:]
    return LineDiff([f"{line[0]} {line[1:]}" for line in diff if not line.startswith("@@")], Limit(terminal=40))
