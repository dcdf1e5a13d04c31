"""Lint findings as SARIF 2.1.0."""

import json
from importlib.metadata import version
from urllib.parse import quote

from optimizer.reports.ci.problems import Gated, findings_of, repository_path
from optimizer.skills.lint.rules import RULES


def render(result: Gated) -> str:
    rules = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.help},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in RULES.values()
    ]
    results = [
        {
            "ruleId": finding.rule,
            "level": finding.severity,
            # In a SARIF message, square brackets make a link.
            "message": {"text": f"{finding.message} {finding.fix}".replace("[", "\\[").replace("]", "\\]")},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": quote(repository_path(finding.path), errors="replace")},
                        "region": {"startLine": finding.line},
                    }
                }
            ],
        }
        for finding in findings_of(result)
    ]
    driver = {"name": "optimize-description", "version": version("optimize-description"), "rules": rules}
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }
    return json.dumps(log, indent=2) + "\n"
