"""Identity by content."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A hash of JSON values that is the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]
