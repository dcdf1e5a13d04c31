"""The prompts that write descriptions. Importing this module imports DSPy."""

import dspy


class ProposeDescription(dspy.Signature):  # type: ignore[misc]
    """Write a better description for an agent's skill.

    An agent sees only the name and description of each skill when it decides whether to load one for a request. The
    description must make it load this skill for the requests that it serves, and for no others.

    - Say what the skill does, then add a sentence that starts "Use when" and lists the needs that call for it.
    - Cover the kind of need behind each missed request. Never quote a request: other requests will test your text.
    - If requests loaded it wrongly, or belong to a neighbour, end with a sentence that starts "Not for".
    - Claim only what the skill's body supports, and keep the limits that its author set.
    - Differ from each earlier attempt. Write one plain paragraph, in the language of the current text.
    """

    skill_name: str = dspy.InputField()
    skill_body: str = dspy.InputField(desc="its instructions, perhaps abridged")
    neighbours: str = dspy.InputField(desc="other installed skills")
    results: str = dspy.InputField(desc="what the agent did with test requests under the current text")
    earlier_attempts: str = dspy.InputField()
    # Near the end, since a small model takes its form from the last text that it read.
    current_text: str = dspy.InputField(desc="the description to improve")
    length: str = dspy.InputField()
    description: str = dspy.OutputField(desc='one short paragraph: what the skill does, then "Use when" and the needs')


class RepairDescription(dspy.Signature):  # type: ignore[misc]
    """Mend the wording of a skill's description, from which clauses were cut to save room.

    An agent reads it to decide when to load the skill. Make the clipped text read well within the length given. Keep
    its key terms and its exclusions, and add no claim. Write one plain paragraph, in the same language.
    """

    skill_name: str = dspy.InputField()
    full_text: str = dspy.InputField(desc="the description before the cuts")
    clipped_text: str = dspy.InputField()
    length: str = dspy.InputField()
    description: str = dspy.OutputField(desc="the mended description and nothing else")
