"""The checks of one skill: its frontmatter, its fields and the files around it.

A check is given the parsed SKILL.md and each client's `Traps`, and yields the flaws that it finds.
"""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from optimizer.base.limits import OverLimit
from optimizer.skills.edit import quoted, respell
from optimizer.skills.frontmatter import BOM, SkillText
from optimizer.skills.lint.rules import Flaw, Repair, shown
from optimizer.skills.lint.traps import Spelling, Traps, they
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.read import NOT_HELPERS, name_of, no_description
from optimizer.skills.rewrite import unfinished_apply
from optimizer.skills.trees import scan_tree
from optimizer.skills.upload import MEND_TAG, SPECIFIED_FIELDS, name_faults, tag_in, tree_faults

_TYPE_WORDS = {str: "text", bool: "a bare true or false", dict: "key: value lines"}
_TEXT_FIELDS = ("description", "when_to_use")
_HASH_TAIL = re.compile(r"(?P<gap>[ \t]+|[ \t]*\r?\n[ \t]+)(?P<tail>#[^\r\n]*(?:\r?\n[ \t]+#\S[^\r\n]*)*)")

_MAX_NAME_CHARS = 64
_MAX_COMPATIBILITY_CHARS = 500
_SAYS_WHEN = re.compile(
    r"\b(when(ever)?|if|trigger\w*|activat\w+|invoke[ds]?|before|after|during|while|any ?time"
    r"|use[ds]? ([\w-]+ ){0,4}(for|to|on|in|at|with|once)|(useful|ideal|perfect|best|designed|intended|suitable) for"
    r"|(users?|someone) (asks?|wants?|needs?|says?|mentions?|requests?)"
    r"|cuando|quando|quand|lorsqu\w*|wenn|falls|wanneer|gdy|kiedy|när|når|khi|ketika|saat)\b",
    re.IGNORECASE,
)

_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_CODE = re.compile(r"`[^`]*`")
_LINK = re.compile(r"\]\((?:<([^<>]{1,300})>|([^()\s]{1,300}))(?: \"[^\"]{0,300}\")?\)|^ {0,3}\[[^\]^]+\]: (\S+)$")
_BUNDLED = re.compile(r"(?<![\w/.$}>-])(?:\./)?((?:scripts|references|assets)/[\w./-]{1,200}\.\w{1,6})(?![\w*<{/-])")
_NOT_A_FILE = re.compile(r"^[/~]|[:*<>{}$\[\]]|\.\.\.|path/to|^www\.")


def all_flaws(source: SkillText, clients: Sequence[Traps]) -> list[Flaw]:
    checks = (_check_optional_fields, _check_unknown_fields, _check_upload, _check_references, _check_tree)
    return [*listing_flaws(source, clients), *(flaw for check in checks for flaw in check(source, clients))]


def listing_flaws(source: SkillText, clients: Sequence[Traps]) -> list[Flaw]:
    """The flaws that can change what a client shows its model of the skill."""
    checks = (
        _check_opening,
        _check_unquoted,
        _check_types,
        _check_hashes,
        _check_dashes,
        _check_repeats,
        _check_name,
        _check_description,
        _check_unfinished_apply,
    )
    return [flaw for check in checks for flaw in check(source, clients)]


def _check_opening(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    start = int(source.text.startswith(BOM))
    if start:
        hurt = [traps for traps in clients if traps.refuses_bom]
        message = f"The file starts with a byte order mark, so {they(hurt, 'skip')} the skill."
        yield Flaw("byte-order-mark", 1, message, hurt, repair=Repair(0, 1, ""))
    if source.lead:
        message = f"There is blank space before the opening ---. {_when_unread(clients, '--- as the description')}"
        yield Flaw("blank-before-frontmatter", 1, message, clients, repair=Repair(start, start + len(source.lead), ""))


def _check_unquoted(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for value in source.loose:
        raw = source.text[value.start : value.end]
        after_key = source.text[source.text.index(":", value.key_start) + 1 : value.end]
        first_line, newline, _ = after_key.lstrip(" \t").partition("\n")
        spelling = Spelling(value.key, value.nested, first_line, wrapped=bool(newline))
        hurt = [traps for traps in clients if traps.fails_on(spelling)]
        if raw[0] not in "[]{}\"'`@%*&!|>,-?" and re.search(r":(\s|$)", raw):
            rule, cause = "unquoted-colon", f"{value.key} holds an unquoted colon, which is not valid YAML."
        else:
            rule, cause = "unquoted-symbol", f"{value.key} is not valid YAML as it is written: {shown(raw)}."
        effect = _when_unread(hurt, "the body's first line as its description")
        repair = Repair(value.start, value.end, quoted(value.text))
        yield Flaw(rule, source.line(value.start), f"{cause} {effect}", hurt, repair=repair)


def _check_types(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for key, kind in dict.fromkeys(item for traps in clients for item in traps.strict_types.items()):
        entry = source.entry(key)
        hurt = [traps for traps in clients if entry and traps.refuses_type((key, entry.value))]
        if entry and hurt:
            raw = source.text[entry.start : entry.end]
            repair = (
                Repair(entry.start, entry.end, quoted(raw)) if kind is str and re.fullmatch(r"[^*&-].*", raw) else None
            )
            message = f"YAML does not read {key} as {_TYPE_WORDS[kind]}. {they(hurt, 'skip')} the skill."
            fix = "Put the value in double quotes." if kind is str else f"Write it as {_TYPE_WORDS[kind]}."
            rule = "field-type" if entry.value is None else "wrong-type"
            yield Flaw(rule, source.line(entry.key_start), message, hurt, fix, repair)


def _check_hashes(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for entry in filter(None, map(source.entry, _TEXT_FIELDS)):
        cut = _HASH_TAIL.match(source.text, entry.end, source.front_end)
        if not cut or entry.style or not isinstance(entry.value, str):
            continue
        tail, line = " ".join(cut["tail"].split()), source.line(cut.start("tail"))
        message = f"YAML takes {shown(tail)} for a comment, so every client cuts the {entry.key} there."
        if re.match(r"#[^\s#]", tail) and (cut["gap"] == " " or tail[1].isdigit()):
            repair = Repair(entry.start, cut.end(), quoted(f"{entry.value} {tail}"))
            yield Flaw("cut-at-hash", line, message, clients, repair=repair)
        elif cut["gap"] == " " and not entry.value.endswith((".", "!", "?", "。")):
            yield Flaw("comment-in-description", line, message, clients)


def _check_dashes(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    offset = source.text.find("---", source.front_start, source.front_end)
    if offset >= 0 and _description_if_cut(source, offset) != source.description:
        entry = next((entry for entry in source.entries if entry.start <= offset < entry.end), None)
        repair = Repair(entry.start, entry.end, quoted(entry.value)) if entry and isinstance(entry.value, str) else None
        hurt = [traps for traps in clients if traps.ends_at_any_dashes]
        message = f"{they(hurt, 'end')} the frontmatter at this ---, so the description is misread."
        yield Flaw("dashes-in-frontmatter", source.line(offset), message, hurt, repair=repair)


def _check_repeats(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    seen = set()
    for entry in source.entries:
        if entry.key in seen:
            hurt = [traps for traps in clients if traps.refuses_repeated(entry.key)]
            message = f"{shown(entry.key)} is given twice. {they(hurt, 'skip')} the skill."
            yield Flaw("duplicate-key", source.line(entry.key_start), message, hurt)
        seen.add(entry.key)


def _check_name(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    folder, entry, line = source.path.parent.name, source.entry("name"), source.line_of("name")
    value = source.values.get("name")
    if value is None or not str(value).strip():
        spelling = folder if re.fullmatch(r"[a-z]+(-[a-z0-9]+)+", folder) else quoted(folder)
        added = Repair(source.front_start, source.front_start, f"name: {spelling}{source.newline}")
        hurt = [traps for traps in clients if traps.needs_name]
        message = f"The skill has no name, so {they(hurt, 'skip')} it."
        yield Flaw("name-missing", line, message, hurt, repair=added if not entry and _well_formed(folder) else None)
        return
    if not isinstance(value, str):
        yield Flaw("name-format", line, "YAML does not read the name as text.", fix="Put it in double quotes.")
        return
    name = unicodedata.normalize("NFKC", value.strip())
    if not _well_formed(name):
        message = f"The name {shown(name)} is not lower-case letters and digits joined by single hyphens."
        yield Flaw("name-format", line, message)
    if len(name) > _MAX_NAME_CHARS:
        yield Flaw("name-too-long", line, f"The name has {len(name)} characters; the most is {_MAX_NAME_CHARS}.")
    if name != unicodedata.normalize("NFKC", folder):
        by_folder = [traps for traps in clients if traps.lists_by_folder]
        message = (
            f"The name is {shown(name)} but the folder is {shown(folder)}. "
            f"{they(by_folder, 'list')} the skill by its folder, and other clients by its name."
        )
        yield Flaw("name-folder-mismatch", line, message)


def _check_description(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    text, line = source.description, source.line_of("description")
    if not text:
        broken = no_description(source)
        yield Flaw("description-missing", line, broken.problem, clients, fix=broken.next_step)
        return
    if len(text) > MAX_DESCRIPTION_CHARS:
        cutting = [traps for traps in clients if traps.cuts_at and len(text) > traps.cuts_at]
        skipping = [traps for traps in clients if traps.skips_over and len(text) > traps.skips_over]
        message = (
            f"The description has {len(text):,} characters; the most is {MAX_DESCRIPTION_CHARS:,}. "
            f"{they(cutting, 'cut')} it, and {they(skipping, 'skip')} the skill."
        )
        yield Flaw("description-too-long", line, message, [*cutting, *skipping])
    when = str(source.values.get("when_to_use") or "")
    showing = [traps for traps in clients if when and "when_to_use" in traps.own_fields]
    for traps in showing:
        if traps.cuts_at and len(text) + len(when) > traps.cuts_at:
            message = f"{traps.product} cuts the description and when_to_use at {traps.cuts_at:,} characters together."
            yield Flaw("when-to-use-cut", source.line_of("when_to_use"), message, [traps])
    if _mostly_latin(text) and not _SAYS_WHEN.search(text):
        also = f" Only {they(showing, 'show')} when_to_use." if showing else ""
        yield Flaw("no-when-to-use", line, f"The description does not say when to use the skill.{also}")


def _check_unfinished_apply(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    if unfinished := unfinished_apply(source.path):
        yield Flaw("unfinished-apply", 1, unfinished.message, fix=unfinished.next_step)


def _check_optional_fields(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    values = source.values
    compatibility, metadata = values.get("compatibility"), values.get("metadata")
    if isinstance(compatibility, str) and len(compatibility.strip()) > _MAX_COMPATIBILITY_CHARS:
        message = f"compatibility has {len(compatibility):,} characters; the most is {_MAX_COMPATIBILITY_CHARS}."
        yield Flaw("compatibility-too-long", source.line_of("compatibility"), message)
    for key in ("license", "compatibility"):
        if not isinstance(values.get(key, ""), str):
            yield Flaw("field-type", source.line_of(key), f"{key} should be text.", fix="Write it as one text.")
    nested = [k for k, v in metadata.items() if isinstance(v, dict | list)] if isinstance(metadata, dict) else []
    if nested:
        message = f"The values of metadata should be text, but {shown(nested[0])} holds several values."
        yield Flaw("field-type", source.line_of("metadata"), message, fix="Write each value as one text.")


def _check_unknown_fields(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    known = [*SPECIFIED_FIELDS, *(key for traps in clients for key in traps.own_fields)]
    others = []
    for key in (key for key in source.values if key not in known):
        if close := difflib.get_close_matches(key.lower()[:40], known, n=1, cutoff=0.85):
            yield Flaw("unknown-field", source.line_of(key), f"{shown(key)} is not a field.", fix=f"Write {close[0]}.")
        elif " " in key:
            message = f"YAML takes {shown(key)} for a field of its own, so this line is no part of the one above."
            yield Flaw("unknown-field", source.line_of(key), message, fix="Indent the line, and quote the whole value.")
        else:
            others.append(key)
    if others:
        message = f"Not in the specification, so Anthropic's upload refuses the skill: {shown(', '.join(others))}."
        yield Flaw("unknown-field", source.line_of(others[0]), message, fix="Move such fields under metadata:.")


def _check_upload(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    for key, text in (("name", name_of(source)), ("description", source.description)):
        if tag := tag_in(text):
            yield _upload_flaw(f"an XML-like tag in the {key}, such as {tag}", MEND_TAG, source.line_of(key))
    for fault in name_faults(name_of(source)):
        yield _upload_flaw(fault, "Rename the skill and its folder.", source.line_of("name"))


def _upload_flaw(fault: str, fix: str, line: int = 1) -> Flaw:
    return Flaw("upload-refused", line, f"Anthropic's upload to Claude.ai refuses {fault}.", fix=fix)


def _check_references(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    seen = set()
    for line, target in _references(source):
        if target not in seen and not os.path.exists(source.path.parent / target):  # noqa: PTH110
            yield Flaw("missing-file", line, f"{shown(target)} is referred to, but is not there.")
        seen.add(target)


def _check_tree(source: SkillText, clients: Sequence[Traps]) -> Iterator[Flaw]:
    try:
        tree = scan_tree(source.path.parent, NOT_HELPERS)
    except OverLimit as error:
        yield Flaw("over-limit", 1, error.message, fix=error.next_step)
        return
    for fault in tree_faults(tree):
        yield _upload_flaw(fault, "Move what the skill does not need out of its folder.")
    for link in tree.links_out:
        message = f"The link {shown(link)} leads to no file of the skill, so trials go without it."
        yield Flaw("link-not-staged", 1, message)


def _description_if_cut(source: SkillText, offset: int) -> str | None:
    cut = respell(source, offset, source.front_end, source.newline)
    return cut.description if cut else None


def _well_formed(name: str) -> bool:
    return name == name.lower() and all(word.isalnum() for word in name.split("-"))


def _mostly_latin(text: str) -> bool:
    """Whether `_SAYS_WHEN` can judge the text. It knows words only of languages in Latin script."""
    return text.isascii() or sum(char > "\u024f" and char.isalpha() for char in text) < len(text) / 10


def _references(source: SkillText) -> Iterator[tuple[int, str]]:
    """The line and path of each link, and of each path under the specification's three folders.

    Code blocks are skipped, because the paths in them are often in the user's own project.
    """
    fence = ""
    for number, line in enumerate(source.body.split("\n"), source.line(source.body_start)):
        marker = _FENCE.match(line)
        if marker and marker[1].startswith(fence):
            fence = "" if fence else marker[1]
        elif not fence:
            links = ("".join(groups) for groups in _LINK.findall(_CODE.sub("", line)))
            for target in (*links, *_BUNDLED.findall(line)):
                path = unquote(re.split(r"[#?]", target)[0]).removeprefix("./")
                if re.search(r"[./]", path) and not _NOT_A_FILE.search(path):
                    yield number, path


def _when_unread(clients: Sequence[Traps], other_text: str) -> str:
    """What these clients do with a skill whose frontmatter they cannot read."""
    skipping = [traps for traps in clients if not traps.lists_unread_skills]
    listing = [traps for traps in clients if traps.lists_unread_skills]
    sentences = [f"{they(skipping, 'skip')} the skill."] if skipping else []
    if listing:
        sentences.append(f"{they(listing, 'show')} {other_text}.")
    return " ".join(sentences)
