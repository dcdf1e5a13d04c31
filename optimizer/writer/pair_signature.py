"""The prompt that rewrites two descriptions together. Importing this module imports DSPy."""

import dspy


class SeparateDescriptions(dspy.Signature):  # type: ignore[misc]
    """Rewrite the descriptions of two skills so that an agent can tell them apart.

    An agent sees only the name and description of each skill when it picks one for a request. It confuses these two.
    Find in their bodies what each does that the other does not, and draw the line there.

    - In each, say what the skill does, then add a sentence that starts "Use when" and lists the needs that call for it.
    - Give each need to one skill alone. End with a sentence that starts "Not for" and names the other's work.
    - Never quote a request: other requests will test your texts. Leave the neighbours' work to them.
    - Claim only what a skill's body supports, and keep the limits that its author set.
    - Differ from each earlier attempt. Write one plain paragraph for each, in the language of its current text.
    """

    first_skill: str = dspy.InputField()
    second_skill: str = dspy.InputField()
    neighbours: str = dspy.InputField(desc="other installed skills")
    results: str = dspy.InputField(desc="what the agent did with test requests under the current texts")
    earlier_attempts: str = dspy.InputField()
    length: str = dspy.InputField(desc="for each description")
    first_description: str = dspy.OutputField(desc="the first skill's new description and nothing else")
    second_description: str = dspy.OutputField(desc="the second skill's new description and nothing else", default="")
