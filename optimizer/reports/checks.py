"""How every report words a `check`."""

from collections import Counter

from optimizer.jobs.check.results import CheckResult, Difference, SkillCheck
from optimizer.reports import words

HEADINGS = {
    "regressions": "Regression",
    "accepted": "Accepted as failing",
    "flaky": "Flaky",
    "unknown": "Unknown",
    "fixed": "Fixed",
    "added": "New",
    "removed": "Removed",
}


def differences(skill: SkillCheck) -> list[tuple[str, Difference]]:
    return [(heading, each) for name, heading in HEADINGS.items() for each in getattr(skill, name)]


def difference_line(difference: Difference) -> str:
    wanted = {True: "should trigger", False: "should not trigger", None: "output case"}[difference.should_trigger]
    results = [f"{word} {text}" for word, text in (("before,", difference.before), ("now", difference.after)) if text]
    return f'"{" ".join(difference.query.split())}" ({"; ".join([f"{wanted}, on {difference.client}", *results])})'


def changes_line(changes: tuple[str, ...]) -> str:
    nothing = "nothing that is recorded, so the model may have changed behind its name"
    return f"Changed since the baseline: {', '.join(changes) or nothing}."


def collision_lines(skill: SkillCheck) -> list[str]:
    return [f"May compete with {each.skill} (suspected from wording): {each.reason}" for each in skill.collisions]


def status_line(skill: SkillCheck) -> str:
    """What the status rests on."""
    measured, reused = sum(each.measured for each in skill.clients), sum(each.reused for each in skill.clients)
    parts = [words.count(len(skill.regressions), "regression")] if skill.regressions else []
    if errors := sum(finding.severity == "error" for finding in skill.findings):
        parts.append(words.count(errors, "lint error"))
    parts += [f"{measured} measured"] if measured else []
    parts += [f"{len(skill.unknown)} unknown"] if skill.unknown else []
    parts += [f"{reused} unchanged"] if reused else []
    if skill.baseline_written:
        parts.append("baseline written")
    elif skill.status == "new":
        parts.append("no baseline" if skill.clients else "nothing to measure")
    return ", ".join(parts)


def totals_line(result: CheckResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(s.status for s in result.skills).items())
    shard = f" in shard {result.shard.number}/{result.shard.of}" if result.shard else ""
    unaffected = f" The change cannot affect the other {result.unaffected}." if result.unaffected else ""
    return f"Checked {words.count(len(result.skills), 'skill')}{shard}{': ' + counts if counts else ''}.{unaffected}"


def evidence_lines(result: CheckResult) -> list[str]:
    clients = {each.client.name: each.client for skill in result.skills for each in skill.clients}
    return [f"{client.label}: {words.evidence_line(client)}" for client in clients.values()]


def next_step(result: CheckResult) -> str:
    statuses = {skill.status for skill in result.skills}
    if "unmeasured" in statuses or result.missing_shards:
        return "Mend what could not be measured, and run the same command again."
    if any(skill.regressions for skill in result.skills):
        return "Undo the change or optimize the description. If the change is meant, run again with --update-baseline."
    if any(skill.status == "failed" and skill.collisions and not skill.findings for skill in result.skills):
        return "Tell the colliding skills apart with `optimize-description catalog`, or accept with --update-baseline."
    if "failed" in statuses:
        return "Mend the findings above. `optimize-description lint --fix` mends some."
    if any(skill.baseline_written for skill in result.skills):
        return "Commit the baselines, which are under each skill's evals/."
    if any(skill.status == "new" and skill.clients for skill in result.skills):
        return "Run again with --update-baseline to measure the new skills, and commit their baselines."
    if any(each.measured for skill in result.skills for each in skill.clients):
        return "Run again with --update-baseline and commit, so that the next check is free."
    return "Nothing to do."
