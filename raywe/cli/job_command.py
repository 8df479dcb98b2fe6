"""Builds a command from a job's settings, so that no flag or default is declared twice."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar, get_origin

from cyclopts import Parameter
from pydantic.fields import FieldInfo

from raywe.config.base import Job
from raywe.errors import InputError
from raywe.imports import import_arrow_without_pandas

J = TypeVar("J", bound=Job)


class Result(NamedTuple):
    """What a command prints: `values` under --json, and otherwise `text`."""

    values: Mapping[str, Any]
    text: str


_SHARED_FLAGS = {
    "config": FieldInfo(
        annotation=str | None,  # type: ignore[arg-type]
        default=None,
        description="A YAML file of these settings. Flags override it.",
    ),
    "json": FieldInfo(
        annotation=bool, default=False, description="Print the result as one JSON object."
    ),
}


def job_command(
    job_class: type[J], *arguments: str
) -> Callable[[Callable[[J], Result | None]], Callable[..., None]]:
    """Make `handler(job)` a command. The fields in `arguments` are positional, the rest flags.

    The last of `arguments` may be a list. Fields that hold mappings or sections have no flag,
    and are set through --config.
    """
    fields = job_class.model_fields

    def decorate(handler: Callable[[J], Result | None]) -> Callable[..., None]:
        def command(
            *values: Any, config: str | None = None, json: bool = False, **flags: Any
        ) -> None:
            for position, name in enumerate(arguments[: len(values)]):
                flags[name] = (
                    list(values[position:]) if _is_list(fields[name]) else values[position]
                )
            settings = _read_config(config) | flags
            _refuse_missing(fields, settings, arguments)
            job = job_class.parse(settings)
            import_arrow_without_pandas()
            result = handler(job)
            if result:
                show(result, json)

        parameters = [_argument(name, fields[name]) for name in arguments] + [
            _flag(name, field)
            for name, field in (_own_first(job_class) | _SHARED_FLAGS).items()
            if name not in arguments and not _is_section(field)
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        command.__doc__ = handler.__doc__
        return command

    return decorate


def _refuse_missing(
    fields: Mapping[str, FieldInfo], settings: Mapping[str, Any], arguments: tuple[str, ...]
) -> None:
    """Name a missing setting as --help does. A misspelt one is the likelier fault, if any."""
    for name, field in fields.items():
        if field.is_required() and name not in settings and settings.keys() <= fields.keys():
            spelt = name.upper() if name in arguments else f"--{name.replace('_', '-')}"
            raise InputError(f"{spelt} is missing. {field.description or ''}".rstrip())


def _own_first(job_class: type[Job]) -> dict[str, FieldInfo]:
    """A job's inputs and output, then the settings that it inherits: the order for --help."""
    own = inspect.get_annotations(job_class)
    fields = job_class.model_fields.items()
    return dict(sorted(fields, key=lambda item: (not item[1].is_required(), item[0] not in own)))


def _read_config(path: str | None) -> dict[str, Any]:
    if path is None:
        return {}
    from raywe.config.job_file import read_job_file

    values = read_job_file(path)
    values.pop("kind", None)  # So that a job file for `raywe run` serves here too.
    return values


def show(result: Result, as_json: bool) -> None:
    print(
        json.dumps(result.values, ensure_ascii=False, allow_nan=False) if as_json else result.text
    )


def _is_list(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is list


def _is_section(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is dict or hasattr(field.annotation, "model_fields")


def _argument(name: str, field: FieldInfo) -> inspect.Parameter:
    if _is_list(field):
        annotation = Annotated[str, Parameter(help=field.description)]
        return inspect.Parameter(name, inspect.Parameter.VAR_POSITIONAL, annotation=annotation)
    return _flag(name, field).replace(kind=inspect.Parameter.POSITIONAL_ONLY)


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    # No flag is required of the parser: --config may supply it, and the job's validation tells.
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    options = Parameter(
        help=(field.description or "") + (" [required]" if field.is_required() else ""),
        show_default=default is not None and default is not False and default != [],
        negative_bool="no-" if default is not False else (),
    )
    kind: Any = field.annotation
    annotation = Annotated[kind | None, options]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )
