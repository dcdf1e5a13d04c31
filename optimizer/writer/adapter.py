"""Connect DSPy to a plain function from prompt to reply. This module imports DSPy, so import it late."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args, get_origin

import dspy
from dspy.adapters.utils import parse_value
from dspy.lm15 import Message, Response, Usage
from pydantic import OnErrorOmit, TypeAdapter, ValidationError

from optimizer.base.text import encodable
from optimizer.writer.replies import BARE, DATA_RULE, Refused, bare_text, find_outputs, json_objects

_ITEM = re.compile(r"<item>.*?</item>", re.DOTALL)


class _Engine:
    """The model as DSPy sees it. It remembers the caller's exception, which DSPy would wrap in one of its own."""

    def __init__(self, complete: Callable[[str, str], str]) -> None:
        self._complete = complete
        self.failure: Exception | None = None

    def complete(self, request: Any) -> Any:
        try:
            reply = encodable(self._complete(request.system, request.messages[-1].text))
            if not reply.strip():
                raise Refused("is empty")
        except Exception as failure:
            self.failure = failure
            raise
        return Response(None, request.model, Message.assistant(reply), "stop", Usage())


class _Adapter(dspy.XMLAdapter):  # type: ignore[misc]
    """DSPy's XML format. It also runs the outputs' validators, and reads replies that depart from the format."""

    def format_task_description(self, signature: Any) -> str:
        return f"\n{signature.instructions}\n\n{DATA_RULE}"

    def user_message_output_requirements(self, signature: Any) -> str:
        """Small models follow what they read last, so each output is explained again after the inputs."""
        notes = {name: field.json_schema_extra["desc"] for name, field in signature.output_fields.items()}
        told = [f"In <{name}>: {note}" for name, note in notes.items() if note != f"${{{name}}}"]
        return "\n".join([super().user_message_output_requirements(signature), *told])

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        """Read the outputs from a reply, or raise `Refused`. An output that has a default may be missing."""
        if rows := [name for name, field in signature.output_fields.items() if _is_rows(field.annotation)]:
            return {rows[0]: self._read_rows(signature, rows[0], completion)}
        try:
            found, is_bare = dict(super().parse(signature, completion)), False
        except dspy.AdapterParseError:
            found, is_bare = self._read_loosely(signature, completion)
        return {name: _validated(name, signature.output_fields[name], value, is_bare) for name, value in found.items()}

    def _read_rows(self, signature: Any, name: str, completion: str) -> list[Any]:
        """DSPy reads a list whole or not at all. Failing that, each item is read alone, and then each JSON object."""

        def parsed(text: str) -> list[Any]:
            try:
                return list(dspy.XMLAdapter.parse(self, signature, text)[name])
            except dspy.AdapterParseError:
                return []

        items = _ITEM.findall(completion)
        if items and (
            rows := parsed(completion) or [row for each in items for row in parsed(f"<{name}>{each}</{name}>")]
        ):
            return rows
        objects = list(json_objects(completion))
        objects += [row for each in objects for value in each.values() if isinstance(value, list) for row in value]
        return list(parse_value(objects, signature.output_fields[name].annotation))

    def _read_loosely(self, signature: Any, completion: str) -> tuple[dict[str, Any], bool]:
        """The outputs, and whether the whole reply was taken as the only one that is needed."""
        inputs, outputs = signature.input_fields, signature.output_fields
        defaults = {name: field.default for name, field in outputs.items() if not field.is_required()}
        needed = [name for name in outputs if name not in defaults]
        found = find_outputs(completion, list(outputs), inputs) or find_outputs(completion, needed, inputs)
        if is_bare := not found and len(needed) == 1:
            found = {needed[0]: bare_text(completion, needed[0])}
        if missing := [name for name in needed if name not in found]:
            raise Refused(f"has no <{missing[0]}>")
        return defaults | {name: self._typed(signature, name, value) for name, value in found.items()}, is_bare

    def _typed(self, signature: Any, name: str, value: Any) -> Any:
        annotation = signature.output_fields[name].annotation
        if annotation is str:
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        try:
            if isinstance(value, str) and value.startswith("<"):
                alone = dspy.Signature({name: (annotation, dspy.OutputField())})
                return super().parse(alone, f"<{name}>\n{value}\n</{name}>")[name]
            return parse_value(value, annotation)
        except (ValueError, dspy.AdapterParseError) as error:
            raise Refused(f"has a <{name}> of the wrong form") from error


def _is_rows(annotation: Any) -> bool:
    """Whether this is `Rows` of some model."""
    return get_origin(annotation) is list and get_args(OnErrorOmit)[1] in get_args(get_args(annotation)[0])


def _validated(name: str, field: Any, value: Any, is_bare: bool) -> Any:
    """DSPy checks an output's type, but not the validators that `Annotated` gives the output as a whole."""
    if not field.metadata or value == field.default:
        return value
    try:
        return TypeAdapter(field.rebuild_annotation()).validate_python(value, context={BARE: is_bare})
    except ValidationError as error:
        cause = error.errors()[0].get("ctx", {}).get("error")
        raise cause if isinstance(cause, Refused) else Refused(f"has a <{name}> of the wrong form") from None


def predict_once(signature: Any, inputs: Mapping[str, Any], complete: Callable[[str, str], str]) -> dict[str, Any]:
    """Run a signature with exactly one call of `complete(system, prompt)`. Raises `Refused`, or what that raises."""
    engine = _Engine(complete)
    model = dspy.LM("writer", engine=engine, cache=False, num_retries=0)
    adapter = _Adapter(use_json_adapter_fallback=False)
    try:
        with dspy.context(lm=model, adapter=adapter, disable_history=True, trace=None):
            return dict(dspy.Predict(signature)(**_fenced(signature, inputs)))
    except dspy.LMError as error:
        raise (engine.failure or error) from None


def prompts_for(signature: Any, each_inputs: Sequence[Mapping[str, Any]]) -> tuple[str, list[str]]:
    """The system message and the prompts of a batch. `predict_once` can then read each reply.

    Prompts that differ do not end with the reminder of the format, which the model would have to read once for each.
    """
    adapter = _Adapter()
    formatted = [adapter.format(signature, [], _fenced(signature, inputs)) for inputs in each_inputs]
    prompts = [each.messages[-1].text for each in formatted]
    reminder = adapter.user_message_output_requirements(signature) if len(set(prompts)) > 1 else ""
    return formatted[0].system, [prompt.removesuffix(reminder).strip() for prompt in prompts]


def _fenced(signature: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Text that held one of the prompt's own tags could end its field early, and pose as the next one."""
    own_tag = re.compile(rf"<(?=/?(?:{'|'.join(signature.fields)})\s*>)", re.IGNORECASE)
    return {
        name: own_tag.sub("&lt;", encodable(value)) if isinstance(value, str) else value
        for name, value in inputs.items()
    }
