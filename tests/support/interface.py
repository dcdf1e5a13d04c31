"""Lists what programs can rely on: flags, routes, JSON keys and exported names.

Each function returns names by owner, such as the flags of each command. `tests/stored/interface.json` holds what they
returned for the last release.
"""

import inspect
import pkgutil
from importlib import import_module

from pydantic import BaseModel

import optimizer
from optimizer.base.documents import Document

RESULT_KINDS = (
    "eval", "optimize", "apply", "queries", "lint", "inspect", "catalog", "quality", "check", "history", "plan",
)  # fmt: skip


def flags(commands):
    """The arguments and flags of each parsed command, with the number of values that each takes."""
    return {name: [word for each in command.params for word in _usage(each)] for name, command in commands.items()}


def _usage(parameter):
    if parameter.param_type_name == "argument":
        return ["ARGUMENT", *(["ARGUMENT..."] if parameter.nargs == -1 else [])]
    values = "" if parameter.is_flag else " VALUE" * parameter.nargs
    endings = (values, f"{values} (repeated)") if parameter.multiple else (values,)
    return [flag + ending for flag in (*parameter.opts, *parameter.secondary_opts) for ending in endings]


def routes(openapi):
    """The parameters, body keys and reply keys of each route. The body of a job is listed for each kind."""
    found = {}
    for path, methods in openapi["paths"].items():
        for method, operation in methods.items():
            names = [f"{each['in']} {each['name']}" for each in operation.get("parameters", ())]
            found[f"{method.upper()} {path}"] = names
            for content in operation.get("requestBody", {}).get("content", {}).values():
                kinds = content["schema"].get("discriminator", {}).get("mapping", {})
                bodies = {f"{kind} body": {"$ref": ref} for kind, ref in kinds.items()} or {"body": content["schema"]}
                names += [f"{label} {key}" for label, body in bodies.items() for key in _keys(body, openapi)]
            for status, reply in operation["responses"].items():
                for media_type, content in reply.get("content", {}).items():
                    names.append(f"{status} {media_type}")
                    names += [f"{status} {key}" for key in _keys(content.get("schema", {}), openapi)]
    return found


def results():
    """The JSON keys of each kind of result, at every depth."""
    for module in pkgutil.walk_packages(optimizer.__path__, "optimizer."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    found = {}
    for model in _subclasses(Document):
        if (kind := model.model_fields["kind"].default) in RESULT_KINDS:
            schema = model.model_json_schema(mode="serialization")
            found.setdefault(kind, []).extend(_keys(schema, schema))
    return found


def _subclasses(base):
    for each in base.__subclasses__():
        yield each
        yield from _subclasses(each)


def _keys(schema, document, prefix="", entered=()):
    """Dotted paths, in which `*` stands for any item of a list or a map. A model's name plays no part."""
    if ref := schema.get("$ref"):
        if ref not in entered:
            target = document
            for part in ref.split("/")[1:]:
                target = target[part]
            yield from _keys(target, document, prefix, (*entered, ref))
        return
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _keys(choice, document, prefix, entered)
    for item in (schema.get("items"), schema.get("additionalProperties"), *schema.get("prefixItems", ())):
        if isinstance(item, dict):
            yield from _keys(item, document, f"{prefix}*.", entered)
    for name, value in schema.get("properties", {}).items():
        yield prefix + name
        yield from _keys(value, document, f"{prefix}{name}.", entered)


def exports():
    """The arguments of each exported function, and the fields, attributes and methods of each exported class."""
    found = {}
    for name in optimizer.__all__:
        value = getattr(optimizer, name)
        if not inspect.isclass(value):
            found[name] = _arguments(value)
            continue
        is_model = issubclass(value, BaseModel)
        found[name] = _fields(value) if is_model else _arguments(value)
        found[name] += [f"is a {base.__name__}" for base in value.__mro__[1:] if base.__name__ in optimizer.__all__]
        for member in set(dir(value)) - set(dir(BaseModel if is_model else Exception)):
            if not member.startswith("_"):
                found[name].append(member)
                if inspect.isfunction(method := getattr(value, member)):
                    found[f"{name}.{member}"] = _arguments(method)
    return found


def _fields(model):
    optional = [f"{name} is optional" for name, field in model.model_fields.items() if not field.is_required()]
    return [*model.model_fields, *model.model_computed_fields, *optional]


def _arguments(function):
    names = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        names.append(each.name)
        if each.kind != each.KEYWORD_ONLY:
            names.append(f"{each.name} is argument {place}")
        if each.default is not each.empty:
            names.append(f"{each.name} is optional")
    return names
