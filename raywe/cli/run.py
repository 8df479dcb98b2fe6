"""`raywe run`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from raywe.cli.job_command import Result, show
from raywe.imports import import_arrow_without_pandas

if TYPE_CHECKING:
    from raywe.pipelines.dictionary import DictionaryRun


def run(
    job: str,
    /,
    *,
    set: list[str] | None = None,
    out: str | None = None,
    workers: int | None = None,
    method: str | None = None,
    address: str | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Run a whole job file. Stages whose inputs and settings are unchanged are reused.

    Args:
        job: A YAML job file, or the name of one of raywe's own, such as quickstart or dictionary.
        set: Override one setting, as in --set embed.dim=100. May be repeated.
        out: The folder for the results.
        workers: Worker processes for training.
        method: How to align.
        address: A Ray cluster to run on.
        json: Print the result as one JSON object.
    """
    import_arrow_without_pandas()
    from raywe.pipelines.run import load_job, run_job
    from raywe.storage.artifact import Artifact

    flags = {"out": out, "workers": workers, "method": method, "address": address}
    kind, settings = load_job(job, set or (), **{k: v for k, v in flags.items() if v is not None})
    made = run_job(kind, settings)
    if kind == "dictionary":
        show(_describe(made), json)
    else:
        folder = getattr(settings, "out", None)
        meta = Artifact(folder).meta if folder else {}
        show(Result({"out": folder, **meta}, f"{folder}: {made!r}"), json)


def _describe(run: "DictionaryRun") -> Result:
    alignment = run.alignment
    lines = [f"{run.out}/alignment: {alignment.verdict}, criterion {alignment.criterion:.3f}"]
    lines += [str(run.score)] if run.score else []
    lines += [f"dictionary: {run.lexicon}"]
    lines += [f"POST {run.url}/translate"] if run.url and run.translations else []
    lines += [f"  {text} -> {translation}" for text, translation in run.translations.items()]
    values = {
        "out": run.out,
        "verdict": alignment.verdict,
        "criterion": alignment.criterion,
        "evaluation": run.score.to_json() if run.score else None,
        "lexicon": run.lexicon,
        "translations": run.translations,
    }
    return Result(values, "\n".join(lines))
