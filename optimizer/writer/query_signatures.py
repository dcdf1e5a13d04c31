"""The prompts that draft queries. Importing this module imports DSPy."""

import dspy


class DraftQueries(dspy.Signature):  # type: ignore[misc]
    """Draft test requests that show whether an agent loads a skill at the right times.

    Write what real users would type, in the language of the skill, without its name or its own phrases. Mix these:
    terse (a few words), indirect (the problem, not the task), messy (typos, lower case, background), and boundary (just
    inside the skill's scope). Put any data in the request itself, as no file comes with it.

    should_trigger is true where the skill is the right tool. It is false for a near miss: a request with the same
    words or topic that needs something else, such as a neighbour. An unrelated request tests nothing.

    group is a name of two or three words for the need. Only rewordings of one need share a group.
    """

    skill_name: str = dspy.InputField()
    skill_body: str = dspy.InputField(desc="its instructions, perhaps abridged")
    neighbours: str = dspy.InputField(desc="other installed skills")
    covered: str = dspy.InputField(desc="what is tested already, and need not be again")
    wanted: str = dspy.InputField()
    queries: str = dspy.OutputField(
        desc='a JSON list of objects like {"query": "...", "should_trigger": true, "group": "..."}'
    )


class DraftBoundary(dspy.Signature):  # type: ignore[misc]
    """Draft test requests that show whether an agent can tell two similar skills apart.

    Each request must belong to exactly one of the skills, yet share words or a topic with the other. Write what real
    users would type, without the skills' names or their own phrases. Mix terse, indirect and messy ones. Put any data
    in the request itself, as no file comes with it.

    expected_skill is the name of the skill that should load. group is a name of two or three words for the need. Only
    rewordings of one need share a group.
    """

    first_skill: str = dspy.InputField()
    second_skill: str = dspy.InputField()
    covered: str = dspy.InputField(desc="what is tested already, and need not be again")
    wanted: str = dspy.InputField()
    queries: str = dspy.OutputField(
        desc='a JSON list of objects like {"query": "...", "expected_skill": "...", "group": "..."}'
    )
