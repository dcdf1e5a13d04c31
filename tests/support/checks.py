"""Picks parts out of the JSON result of a `check`."""


def only(ran):
    [skill] = (skill for skill in ran.json["skills"] if skill["name"] == "ledger-report")
    return skill


def texts(skill, heading):
    return [each["query"] for each in skill[heading]]
