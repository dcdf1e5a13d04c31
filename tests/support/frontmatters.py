"""Ways in which people write frontmatter, and texts that are hard to write into it."""


def skill_file(lines, name="demo"):
    return f"---\nname: {name}\n{lines}\n---\nThe first line of the body.\n"


# Each is the lines after `name:`, and the description that they mean.
SOUND = {
    "plain": ("description: Use when sorting mail.", "Use when sorting mail."),
    "wrapped": ("description: Use when\n  sorting mail.\nlicense: MIT", "Use when sorting mail."),
    "next-line": ("description:\n  Use when\n  sorting mail.", "Use when sorting mail."),
    "folded": ("description: >\n  Use when:\n  sorting #1.\n\nlicense: MIT", "Use when: sorting #1."),
    "folded-comment": ("description: >-  # why\n    Use when\n    sorting.\n# after", "Use when sorting."),
    "literal": ("description: |\n  Use when\n  sorting mail.\nlicense: MIT", "Use when\nsorting mail."),
    "kept-ends": ("description: |2+\n  Use when sorting.\n\n\nlicense: MIT", "Use when sorting."),
    "double": ('description: "Use when: \\"sorting\\"\n  mail."  # why', 'Use when: "sorting" mail.'),
    "single": ("description: 'Use when it''s mail.'", "Use when it's mail."),
    "comments": ("# above\ndescription: Use when sorting  # beside\n# below", "Use when sorting"),
    "quoted-key": ('"description": Use when sorting.', "Use when sorting."),
    "scripts": ("license: © 😀\ndescription: 郵便を分類する時に使う 📬 بريد", "郵便を分類する時に使う 📬 بريد"),
    "alias": ("compatibility: &text Use when sorting.\ndescription: *text", "Use when sorting."),
    "settings": ("description: Use when asked.\nuser-invocable: false\nargument-hint: a file", "Use when asked."),
    "nested-twin": ("metadata:\n  description: Inner.\ndescription: Use when sorting.", "Use when sorting."),
}

# Each is the lines after `name:`, what this product reads, and the rule that reports it.
TRAPS = {
    "colon": ("description: Use when: sorting mail", "Use when: sorting mail", "unquoted-colon"),
    "colon-wrapped": ("description: Use when: sorting\n  the mail", "Use when: sorting the mail", "unquoted-colon"),
    "colon-later": ("description: Sorts mail.\n  Use when: asked", "Sorts mail. Use when: asked", "unquoted-colon"),
    "colon-elsewhere": ("description: Use when asked.\nlicense: See: file", "Use when asked.", "unquoted-colon"),
    "colon-nested": ("description: Use when asked.\nmetadata:\n  note: a: b", "Use when asked.", "unquoted-colon"),
    "colon-in-tools": (
        "description: Use when asked.\nallowed-tools: Bash(git: *)",
        "Use when asked.",
        "unquoted-colon",
    ),
    "bracket": ("description: [beta] Use when sorting", "[beta] Use when sorting", "unquoted-symbol"),
    "backtick": ("description: `sort` it when asked", "`sort` it when asked", "unquoted-symbol"),
    "bold": ("description: **Sort** when asked", "**Sort** when asked", "unquoted-symbol"),
    "phrases": ('description: "sort it" or when "file it"', '"sort it" or when "file it"', "unquoted-symbol"),
    "inner-quotes": ('description: "Use when told "sort" again"', 'Use when told "sort" again', "unquoted-symbol"),
    "json-emoji": ('description: "Use when \\ud83d\\udcec"', "Use when 📬", "unquoted-symbol"),
    "hash": ("description: Use when fixing #12 again", "Use when fixing", "cut-at-hash"),
    "hash-wrapped": ("description: Use when fixing #12\n  again", "Use when fixing #12 again", "unquoted-symbol"),
    "hash-alone": ("description: Use when a # starts it", "Use when a", "comment-in-description"),
    "dashes": ("description: Use when a --- is seen", "Use when a --- is seen", "dashes-in-frontmatter"),
    "twice": ("description: Use when old.\ndescription: Use when new.", "Use when new.", "duplicate-key"),
    "twice-other": ("description: Use when asked.\nlicense: a\nlicense: b", "Use when asked.", "duplicate-key"),
    "colon-next-line": ("description:\n  Use when: asked", "Use when: asked", "unquoted-colon"),
    "colon-in-hooks": ("description: Use when asked.\nhooks:\n  Stop: echo a: b", "Use when asked.", "unquoted-colon"),
    "bracket-colon": ("description: [beta] Use when: asked", "[beta] Use when: asked", "unquoted-symbol"),
    "hint": ("description: Use when asked.\nargument-hint: [file]", "Use when asked.", "wrong-type"),
    "quoted-false": (
        'description: Use when asked.\ndisable-model-invocation: "false"',
        "Use when asked.",
        "wrong-type",
    ),
    "invocable": ('description: Use when asked.\nuser-invocable: "false"', "Use when asked.", "wrong-type"),
    "flat-metadata": ("description: Use when asked.\nmetadata: text", "Use when asked.", "wrong-type"),
    "dashes-quoted": ('description: Use when asked.\nlicense: "a --- b"', "Use when asked.", "dashes-in-frontmatter"),
    "long": ("description: Use when " + "x" * 1091, "Use when " + "x" * 1091, "description-too-long"),
    "hidden": ("description: Use when asked.\ndisable-model-invocation: true", "Use when asked.", "hidden-from-model"),
    "paths": ('description: Use when asked.\npaths: ["*.eml"]', "Use when asked.", "hidden-from-model"),
}

HARD_TEXTS = (
    'Use when the user says "sort it", or it\'s late',
    "Use when: fixing issue #12, [beta] {x} & *y* `z` 100% C:\\mail",
    "- starts with a dash --- and holds three",
    "Sorts mail.\nUse when asked.",
    "郵便を分類する 📬 when asked",
    "true",
    "Use when " + "the mail is well-sorted: " * 12 + "really",
)


def write_skill(parent, lines="description: Use when sorting mail.", name="demo", files=None):
    """Returns the SKILL.md, written byte for byte. `lines` may be a whole file, as bytes."""
    file = parent / name / "SKILL.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(lines if isinstance(lines, bytes) else skill_file(lines, name).encode())
    for path, text in (files or {}).items():
        (file.parent / path).parent.mkdir(parents=True, exist_ok=True)
        (file.parent / path).write_text(text)
    return file
