"""An error as a JSON document."""

from typing import Any

from optimizer.base.documents import Document
from optimizer.base.errors import Error


def failure_document(error: Error) -> dict[str, Any]:
    """What was measured before the error, or else a document of kind `error`; either way with `error` added."""
    document = (error.result or Document(kind="error")).model_dump(mode="json")
    if error.spend:
        document.setdefault("spend", error.spend.model_dump(mode="json"))
    return document | {"error": {"message": str(error), "next_step": error.next_step, "exit_code": error.exit_code}}
