import json

import pytest

from optimizer.writer.adapter import predict_once
from optimizer.writer.descriptions import _propose_signature
from optimizer.writer.replies import Refused, clean_description

TEXT = "Cleans CSV files. Use when rows repeat & dates disagree."


def read(reply, original="Helps with data files."):
    signature = _propose_signature()
    inputs = dict.fromkeys(signature.input_fields, "x")
    outputs = predict_once(signature, inputs, lambda system, prompt: reply)
    return clean_description(outputs["description"], original=original, instructions=signature.instructions)


@pytest.mark.parametrize(
    "reply",
    [
        f"<description>\n{TEXT}\n</description>",
        f"Sure, here you go.\n<description>{TEXT}</description>\nLet me know if that helps!",
        f"<description>\n{{description}}\n</description>\n\n<description>{TEXT}</description>",
        f"<current_text>Helps with data files.</current_text>\n<description>{TEXT}</description>",
        f"<think>The user wants <description>x</description>.</think>\n{TEXT}",
        f"<new_description>{TEXT}</new_description>",
        f"<answer>{TEXT}</answer>",
        f"{TEXT} Steps: 1. Read the file. 2. Write `<name>.csv`.",
        f"<description>\n{TEXT}\n\n## Steps\n\n1. Read the file.\n</description>",
        f"<description>\n{TEXT}",
        f"[[ ## reasoning ## ]]\nIt is vague.\n\n[[ ## description ## ]]\n{TEXT}\n\n[[ ## completed ## ]]",
        json.dumps({"reasoning": "It is vague.", "description": TEXT}),
        f"```json\n{json.dumps({'improved_description': TEXT})}\n```",
        f"Try this one:\n```\n{TEXT}\n```\nGood luck!",
        f"Here is a better description:\n\n“{TEXT}”",
        f"description: >\n  {TEXT}",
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
        ("API Error: 500 internal server error", "refusal"),
        (f"{TEXT}\n\nLet me know if you would like changes.", "talks to the reader"),
        (f"{TEXT} This revised description covers the missed cases.", "talks to the reader"),
        ("Could you tell me more about the skill?", "talks to the reader"),
        ("<description>\n{description}\n</description>", "placeholder"),
        ("[Your new description goes here]", "placeholder"),
        ("An agent sees only the name and description of each skill when it decides.", "repeats the instructions"),
        ("<current_text>\nHelps with data files.\n</current_text>", "markup"),
        ("<description>\nCleans CSV files. Use when rows rep", "markup"),
        ("<html><body>502 Bad Gateway</body></html>", "markup"),
        ("# CSV cleanup\n\nCleans up all CSV files.", "markup"),
        ("Cleans CSV files:\n- dates\n- rows", "markup"),
        (json.dumps({"error": "the quota is spent"}), "data and not prose"),
        (json.dumps({"description": [TEXT]}), "data and not prose"),
        ("Cleans \x1b[31mCSV files for you.", "control characters"),
    ],
)
def test_debris_is_refused_with_its_reason(reply, fault):
    with pytest.raises(Refused, match=fault):
        read(reply)


@pytest.mark.parametrize(
    "text",
    [
        'Resets passwords. Use when the user writes "Sorry, I cannot log in. Can you help?"',
        "I/O tuning for disks. Use when latency is < 5 ms or throughput > 1 GB/s.",
        "Error messages and stack traces, explained. Use when a build fails.",
        'Validates payloads such as {"id": 1} against a schema.',
        "清理表格中的重复行并统一日期格式。",
    ],
)
def test_a_description_that_only_looks_like_debris_is_used(text):
    assert read(text) == text


def test_markup_passes_only_where_the_author_has_it():
    text = "Converts **bold** text to components."
    assert read(f"<description>{text}</description>", original="Handles **bold**.") == text
    with pytest.raises(Refused, match="markup"):
        read(f"<description>{text}</description>")
