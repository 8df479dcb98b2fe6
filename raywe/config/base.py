"""What all settings share: strict validation, and errors that a person can act on."""

import difflib
import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from raywe.errors import InputError


def _path_as_text(value: Any) -> Any:
    if type(value) is int:  # YAML's reading of a folder called 2024.
        return str(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}") from None
    return name


_AS_TEXT = BeforeValidator(_path_as_text)
Location = Annotated[str, _AS_TEXT, Field(min_length=1)]
"""A path, or an address such as s3://bucket/key."""
Locations = Annotated[list[Location], BeforeValidator(as_list), Field(min_length=1)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Language = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,34}$")]


class Settings(BaseModel):
    """Frozen, validated settings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                close = " or ".join(map(repr, cls._likely_meant(str(key))))
                hint = (
                    f"did you mean {close}?" if close else f"known: {', '.join(cls.model_fields)}"
                )
                raise ValueError(f"unknown setting {key!r}; {hint}")
        return values

    @classmethod
    def _likely_meant(cls, key: str) -> list[str]:
        """The sections' settings of this name, or else the one that is spelt most like it."""
        inner = [
            f"{name}.{key}"
            for name, field in cls.model_fields.items()
            for kind in (field.annotation, *get_args(field.annotation))
            if key in getattr(kind, "model_fields", ())
        ]
        return inner or difflib.get_close_matches(key, cls.model_fields, n=1)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising an `InputError` that names each bad setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(describe_invalid(error)) from None

    def replace(self, **changes: Any) -> Self:
        """A copy with `changes`, validated again (`model_copy` would skip that)."""
        return self.parse(self.model_dump(exclude_unset=True) | changes)


class Job(Settings):
    """Settings for one verb, with its inputs and output."""

    PLACEMENT: ClassVar[frozenset[str]] = frozenset({"out", "address"})
    """Settings that say where a job runs or writes. Changing them does not outdate its result."""

    @classmethod
    def locations(cls) -> list[str]:
        """The names of the settings that hold paths or addresses."""
        fields = cls.model_fields.items()
        return [name for name, field in fields if _has_location(field.rebuild_annotation())]


def _has_location(hint: Any) -> bool:
    return hint is _AS_TEXT or any(map(_has_location, get_args(hint)))


class PlacementSettings(Settings):
    """Where a stage runs."""

    workers: int = Field(1, ge=1, le=4096)
    """Worker processes. More than one runs on Ray."""
    address: str | None = None
    """A Ray cluster to run on. Otherwise RAY_ADDRESS, or this machine."""


class TrainingSettings(PlacementSettings):
    """What every training stage takes."""

    seed: int = Field(1, ge=0, lt=2**31)
    """Seed for all random choices."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to compute; auto takes a GPU when there is one."""


_CAUSES = {"missing": "must be given", "model_type": "is a section, with settings of its own"}


def describe_invalid(error: ValidationError) -> str:
    """One line that names each invalid setting and why."""
    problems = []
    for problem in error.errors():
        cause = _CAUSES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
        if problem["type"] not in ("missing", "value_error"):
            cause += f", not {problem['input']!r}"
        name = ".".join(map(str, problem["loc"]))
        problems.append(f"{name}: {cause}" if name else cause)
    return "; ".join(problems)
