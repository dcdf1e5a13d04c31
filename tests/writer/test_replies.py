import json
from contextlib import suppress

import pytest

from optimizer.base.errors import InputError
from optimizer.skills.read import load_skill
from optimizer.skills.upload import why_refused
from optimizer.writer.adapter import predict_once
from optimizer.writer.excerpts import PromptSize
from optimizer.writer.proposing import as_written, propose_signature
from optimizer.writer.replies import Refused
from tests.support.replying import skill_value

TEXT = "Cleans CSV files. Use when rows repeat & dates disagree."
SHAPES = {
    "tagged": lambda text: f"<description>\n{text}\n</description>",
    "json": lambda text: json.dumps({"description": text}),
    "bare": lambda text: text,
}


def read(reply):
    signature = propose_signature(compact=False)
    outputs = predict_once(signature, dict.fromkeys(signature.input_fields, "x"), lambda system, prompt: reply)
    written = as_written(outputs["description"], skill_value(), signature, PromptSize(100_000))
    assert not written.altered
    return written.description


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure, here you go.\n<description>{TEXT}</description>\nLet me know if that helps!",
        f"<description>\n{{description}}\n</description>\n\n<description>{TEXT}</description>",
        f"<current_text>Helps with data files.</current_text>\n<description>{TEXT}</description>",
        f"<think>The user wants <description>x</description>.</think>\n{TEXT}",
        f"<new_description>{TEXT}</new_description>",
        f"<answer>{TEXT}</answer>",
        f"<description>\n{TEXT}",
        f"[[ ## reasoning ## ]]\nIt is vague.\n\n[[ ## description ## ]]\n{TEXT}\n\n[[ ## completed ## ]]",
        json.dumps({"reasoning": "It is vague.", "description": TEXT}),
        f"```json\n{json.dumps({'improved_description': TEXT})}\n```",
        f"Try this one:\n```\n{TEXT}\n```\nGood luck!",
        json.dumps(TEXT),
        TEXT.replace(". ", ".\r\n"),
    ],
)
def test_a_reply_whose_meaning_is_plain_is_used(reply):
    assert read(reply) == TEXT


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (" \n", "is empty"),
        ("<description></description>", "too short"),
        ("OK", "too short"),
        ("I can't help with that request.", "refusal"),
        ("<description>Sorry, there is not enough to go on.</description>", "refusal"),
        ("API Error: 500 internal server error", "error message"),
        (f"Here is a better description:\n\n“{TEXT}”", "talks to the reader"),
        (f"description: >\n  {TEXT}", "talks to the reader"),
        (f"{TEXT}\n\nLet me know if you would like changes.", "talks to the reader"),
        (f"{TEXT} This revised description covers the missed cases.", "talks to the reader"),
        ("Could you tell me more about the skill?", "talks to the reader"),
        ("I need more detail about this skill.", "talks to the reader"),
        ("<description>\n{description}\n</description>", "placeholder"),
        ("[Your new description goes here]", "placeholder"),
        ("An agent sees only the name and description of each skill when it decides.", "repeats the instructions"),
        ("<current_text>\nHelps with data files.\n</current_text>", "markup"),
        ("<description>\nCleans CSV files. Use when rows rep", "markup"),
        ('{"description": "Cleans CSV files. Use when rows rep', "data and not prose"),
        ("<html><body>502 Bad Gateway</body></html>", "markup"),
        (json.dumps({"error": "the quota is spent"}), "data and not prose"),
        (json.dumps({"description": [TEXT]}), "data and not prose"),
        ("Cleans \x1b[31mCSV files for you.", "control characters"),
        ("Cleans \u202eCSV files for you.", "control characters"),
    ],
)
def test_what_is_no_description_is_refused_with_its_reason(reply, fault):
    with pytest.raises(Refused, match=fault):
        read(reply)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    "text",
    [
        "Triages incidents. Severity order: 1. outage, 2. data loss, 3. slowness. Use when a page fires.",
        "Cleans every file that matches **/*.csv, or `**/*.tsv`.",
        "Error 500 triage for web services.",
        'Resets passwords. Use when the user writes "Sorry, I cannot log in. Can you help?"',
        "Answers laments. Use for: I can't sleep. Can you help? Thanks, that works.",
        "I/O tuning for disks. Use when latency is < 5 ms or throughput > 1 GB/s.",
        'Validates payloads such as {"id": 1} against a schema.',
        'Shapes replies as {"text": "hello there", "description": "a greeting"} for a chat API.',
        '"Ship it" checks, before a "release"',
        "**Always** use for [beta] flags - on, off - and ## headings.",
        "[Deprecated] Builds the old site.",
        "清理表格中的重复行并统一日期格式。",
        "فایل\u200cهای جدول را تمیز می\u200cکند.",
    ],
)
def test_a_description_passes_whole_whatever_it_looks_like(text, shape):
    assert read(shape(text)) == text


def test_inside_its_field_a_description_may_speak_as_chat_does():
    text = "I turn notes into slides. Let me know the audience first."
    assert read(SHAPES["tagged"](text)) == text


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_public_description_passes_unchanged(shared_data, shape):
    rows = (shared_data / "big-catalog.jsonl").read_text(encoding="utf-8").splitlines()
    texts = {json.loads(row)["description"] for row in rows}
    for entry in json.loads((shared_data / "corpus" / "index.json").read_text(encoding="utf-8")):
        with suppress(InputError):
            texts.add(load_skill(shared_data / "corpus" / entry["skill_dir"]).description)
    valid = [text for text in sorted(texts) if text.strip() and not why_refused(text)]
    assert len(valid) > 1800
    assert [text for text in valid if read(shape(text)) != " ".join(text.split())] == []
