"""The rules of `lint`, what a check reports, and the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Notice, Record
from optimizer.base.text import clip
from optimizer.skills.lint.traps import Traps

Severity = Literal["error", "warning"]


class Finding(Record):
    path: Path
    line: int
    rule: str
    """A key of `RULES`. It is stable; the wording is not."""
    severity: Severity
    message: str
    fix: str
    clients: tuple[str, ...] = ()
    """The clients known to skip, hide or misread the skill because of it."""
    fixable: bool = False
    """Whether `lint --fix` can fix it."""


class LintResult(Document):
    kind: Literal["lint"] = "lint"
    skills: int
    strict: bool
    findings: tuple[Finding, ...]
    fixed: tuple[Finding, ...] = ()
    """What `--fix` fixed, with the line numbers from before the change."""
    notices: tuple[Notice, ...] = ()
    """What is worth knowing but is no fault, and so never changes the exit code."""

    @property
    def exit_code(self) -> int:
        return int(any(self.strict or finding.severity == "error" for finding in self.findings))


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    summary: str
    help: str
    """How to fix it."""


_QUOTE = "Put the value in double quotes."

# fmt: off
RULES = {rule.id: rule for rule in (
    Rule("unreadable", "error", "The file or folder cannot be read.",
         "Check its permissions, and its target if it is a link."),
    Rule("over-limit", "error", "The skill is past a limit on size or nesting.",
         "Make it smaller."),
    Rule("file-name-case", "error", "The file is not named SKILL.md, in capitals.",
         "Rename it to SKILL.md."),
    Rule("invalid-frontmatter", "error", "The frontmatter is missing, not UTF-8, or not YAML.",
         "Start the file with ---, then name: and description:, then ---."),
    Rule("byte-order-mark", "error", "The file starts with a byte order mark.",
         "Save it as UTF-8 without a byte order mark."),
    Rule("blank-before-frontmatter", "error", "There is blank space before the opening ---.",
         "Make --- the first line."),
    Rule("unquoted-colon", "error", "An unquoted value holds a colon and a space.", _QUOTE),
    Rule("unquoted-symbol", "error", "An unquoted value starts with a bracket, a quote or other YAML syntax.", _QUOTE),
    Rule("wrong-type", "error", "A setting has a type that a client refuses, as argument-hint: [file] does.",
         "Quote argument-hint, leave true and false bare, and give metadata its keys."),
    Rule("cut-at-hash", "error", "An unquoted description is cut at a word such as #12.", _QUOTE),
    Rule("comment-in-description", "warning", "An unquoted description ends in mid-sentence at a #.",
         "Put it all in double quotes, or put two spaces before a real comment."),
    Rule("dashes-in-frontmatter", "error", "There is --- in or above the description, or inside quotes.",
         "Use fewer dashes."),
    Rule("duplicate-key", "error", "A field is given twice.",
         "Keep one."),
    Rule("name-missing", "error", "There is no name.",
         "Add name: with the name of the skill's folder."),
    Rule("name-format", "error", "The name is not lower-case letters and digits joined by single hyphens.",
         "Rename the skill and its folder, as in pdf-forms."),
    Rule("name-too-long", "error", "The name is over 64 characters.",
         "Shorten the name of the skill and of its folder."),
    Rule("name-folder-mismatch", "error", "The name is not the folder's name.",
         "Rename one to match the other."),
    Rule("description-missing", "error", "The description is missing, empty or not text.",
         "Add description: with what the skill does and when to use it."),
    Rule("description-too-long", "error", "The description is over 1,024 characters.",
         "Shorten it. `optimize --max-chars 1024` looks for a text that fits."),
    Rule("when-to-use-cut", "warning", "The description and when_to_use together are over 1,536 characters.",
         "Shorten when_to_use."),
    Rule("compatibility-too-long", "error", "The compatibility field is over 500 characters.",
         "Move the detail into the body."),
    Rule("field-type", "warning", "An optional field is not of the type that the specification gives it.",
         "Write license and compatibility as text, and metadata as key: text lines."),
    Rule("unknown-field", "warning", "A field is neither in the specification nor a known client setting.",
         "Move it under metadata:, or correct its spelling."),
    Rule("hidden-from-model", "warning", "A setting keeps the model from loading the skill by itself.",
         "Remove the setting if the skill should load unasked."),
    Rule("manual-only-ignored", "warning", "A client ignores the setting that makes the skill manual-only.",
         "Add each client's own setting."),
    Rule("needs-approval", "warning", "A field makes the load need approval, which a headless session cannot give.",
         "Approve the skill in advance, or remove the field."),
    Rule("inline-shell", "warning", "A shell command in the body is refused, which stops the load.",
         "In an example, put a backslash before the !, or a space in ```!. "
         "Otherwise move the command into a script, and grant that in allowed-tools."),
    Rule("folder-not-searched", "warning", "The skill is too deep, or elsewhere out of a client's reach.",
         "Move it directly under the skills folder."),
    Rule("link-skipped", "warning", "A client does not follow the symbolic link that leads to the skill.",
         "Put a copy in place of the link. Outside a plugin, a link to the whole folder works too."),
    Rule("plugin-manifest", "warning", "A client refuses the manifest of the skill's plugin.",
         "Correct the manifest: it must be a JSON object with a name, in UTF-8 without a byte order mark."),
    Rule("builtin-name", "warning", "The name is that of a client's bundled skill or built-in command.",
         "Rename the skill and its folder, unless you mean to replace it."),
    Rule("upload-refused", "warning", "Anthropic's upload refuses the name, the description or the files.",
         "Mend it, or ignore this rule for a skill that is never uploaded."),
    Rule("no-when-to-use", "warning", "The description does not say when to use the skill.",
         'Add a sentence such as "Use when the user asks to ...".'),
    Rule("duplicate-name", "warning", "Another skill has the same name.",
         "Rename one, or install only one of them."),
    Rule("missing-file", "warning", "The body refers to a file that is not there.",
         "Add the file, or correct the path."),
    Rule("link-not-staged", "warning", "A symbolic link is broken, or leads out of the skill or into evals/.",
         "Put the file itself in the skill's folder."),
    Rule("unfinished-apply", "warning", "An apply or undo of several skills was killed before it finished.",
         "Run apply on the run folder again, with or without --undo."),
)}
# fmt: on


@dataclass(frozen=True)
class Repair:
    """The replacement that `--fix` makes: a span of the file, and the text that says what its author meant."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Flaw:
    """What a check reports. It becomes a `Finding` once it has its file and its rule's severity."""

    rule: str
    line: int
    message: str
    hurts: Sequence[Traps] = ()
    """The clients that skip, hide or misread the skill because of it."""
    fix: str = ""
    repair: Repair | None = None

    def at(self, path: Path) -> Finding:
        rule = RULES[self.rule]
        return Finding(
            path=path,
            line=self.line,
            rule=rule.id,
            severity=rule.severity,
            message=self.message,
            fix=self.fix or rule.help,
            clients=tuple(traps.client for traps in self.hurts),
            fixable=self.repair is not None,
        )


def shown(text: str) -> str:
    """A short quotation of the user's text, on one line."""
    return f'"{clip(text, 70)}"'
