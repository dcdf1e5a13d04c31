"""The checks of a skill that a client reads without fault, and still hides or fails to load."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, read_limited
from optimizer.base.safe_yaml import load_yaml
from optimizer.skills.frontmatter import SkillText
from optimizer.skills.lint.places import Placement
from optimizer.skills.lint.rules import Flaw, shown
from optimizer.skills.lint.traps import Traps, products, they
from optimizer.skills.read import name_of


def loading_flaws(source: SkillText, clients: Sequence[Traps], place: Placement) -> list[Flaw]:
    """The flaws that keep a skill from loading, or make it take another's place."""
    return [
        *place.flaws,
        *_check_manual_only(source, clients, place.readers),
        *_check_paths(source, () if place.in_plugin else clients),
        *_check_approval(source, place.readers),
        *_check_shell(source, place.readers),
        *_check_builtin_names(source, () if place.in_plugin else place.readers),
    ]


def hiding_files(folder: Path, traps: Traps) -> list[tuple[str, str]]:
    """Each file in a skill's folder that hides the skill from this client's model, with the key that does so."""
    found = []
    for name, (section, key) in traps.hiding_files.items():
        file = folder / name
        try:
            settings = load_yaml(read_limited(file, MAX_SKILL_FILE_BYTES).decode("utf-8-sig", "replace"), file)
        except (OSError, InputError):
            continue
        values = settings.get(section) if isinstance(settings, dict) else None
        if isinstance(values, dict) and values.get(key) is False:
            found.append((name, key))
    return found


def _check_manual_only(source: SkillText, clients: Sequence[Traps], readers: Sequence[Traps]) -> Iterator[Flaw]:
    hiding: dict[tuple[str, int], list[Traps]] = {}
    for traps in clients:
        settings = [(f"{key}: false in {file}", 1) for file, key in hiding_files(source.path.parent, traps)]
        if flag := traps.hiding_flag(source.values):
            settings.append((flag, source.line_of(flag)))
        for setting in settings:
            hiding.setdefault(setting, []).append(traps)
    for (name, line), hurt in hiding.items():
        message = f"{name} hides the skill from the model in {products(hurt)}, so it never loads unasked."
        yield Flaw("hidden-from-model", line, message, hurt)
    obeying = [traps for hurt in hiding.values() for traps in hurt]
    # A client that refuses the flag's type skips the skill, which `wrong-type` reports.
    others = [t for t in readers if t not in obeying and not any(map(t.refuses_type, source.values.items()))]
    if hiding and others:
        name, line = next(iter(hiding))
        message = f"{they(others, 'ignore')} {name}, so the model can load the skill unasked there."
        yield Flaw("manual-only-ignored", line, message, others, " ".join(_how_to_hide(others)))


def _how_to_hide(clients: Sequence[Traps]) -> Iterator[str]:
    for flag in dict.fromkeys(flag for traps in clients for flag in traps.hiding_flags):
        yield f"For {products([traps for traps in clients if flag in traps.hiding_flags])}, add {flag}: true."
    for traps in clients:
        for file, (section, key) in traps.hiding_files.items():
            yield f"For {traps.product}, put {section}: {{{key}: false}} in {file}."
    if unable := [traps for traps in clients if not traps.hiding_flags and not traps.hiding_files]:
        yield f"For {products(unable)}, no setting does this: say in the description that it is only used on request."


def _check_paths(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for traps in clients:
        if patterns := traps.hiding_patterns(source.values):
            message = (
                f"paths hides the skill in {traps.product} until the agent has read a file that matches "
                f"{shown(', '.join(patterns))}. A trial opens such a file first, so its result holds only from then on."
            )
            fix = "Remove paths if the description alone should load the skill."
            yield Flaw("hidden-from-model", source.line_of("paths"), message, [traps], fix)


def _check_approval(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for traps in clients:
        approval = traps.approval
        if approval and not traps.hiding_flag(source.values) and (keys := approval.needed_for(source.values)):
            message = (
                f"Because of {' and '.join(keys)}, {traps.product} asks for approval when the model calls the skill. "
                f"Under `{approval.headless}` nobody can give it, so the skill does not load."
            )
            fix = f"Where it must run headless, {approval.how_to_give}, or remove {' and '.join(keys)}."
            yield Flaw("needs-approval", source.line_of(keys[0]), message, [traps], fix)


def _check_shell(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for traps in clients:
        for offset, command, reason in traps.refused_commands(source.values, source.text[source.body_start :]):
            message = (
                f"{traps.product} tries to run {shown(command)} as it loads the skill, even in a code example. "
                f"{reason}, so the load fails."
            )
            yield Flaw("inline-shell", source.line(source.body_start + offset), message, [traps])


def _check_builtin_names(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for traps in clients:
        name = source.path.parent.name if traps.lists_by_folder else name_of(source)
        if name in traps.reserved_names:
            message = f"{traps.product} has its own skill {name}, and never loads this one in its place."
            yield Flaw("builtin-name", source.line_of("name"), message, [traps], "Rename the skill and its folder.")
        elif name in traps.bundled_skills or name in traps.builtin_commands:
            own = f"skill {name}" if name in traps.bundled_skills else f"command /{name}"
            message = f"{traps.product} has its own {own}, and this skill takes its place."
            yield Flaw("builtin-name", source.line_of("name"), message, [traps])
