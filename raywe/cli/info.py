from collections.abc import Iterator, Mapping
from typing import Any

from raywe.cli.job_command import Result, job_command
from raywe.config.info import InfoJob


@job_command(InfoJob, "model")
def info(job: InfoJob) -> Result:
    """Show what an artifact or a vector file holds, and check that it is whole."""
    from raywe.pipelines.info import run_info

    values = run_info(job)
    shown = {
        "kind": values["kind"],
        "format version": values.get("version"),
        **values["meta"],
        "settings": (values.get("recipe") or {}).get("settings"),
        "files": {name: f"{f['size']:,} bytes" for name, f in values.get("files", {}).items()},
    }
    return Result(values, "\n".join(_outline(shown)))


def _outline(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """Indented lines. Long values, such as lists of trials, are left whole to --json."""
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        elif value not in (None, {}, []):
            text = f"{value:.6g}" if isinstance(value, float) else str(value)
            yield f"{indent}{name}: {text if len(text) <= 80 else text[:77] + '...'}"
