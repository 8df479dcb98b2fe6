"""Opening models that translate, and following their new versions."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from raywe.errors import AlignmentFailedError, InputError
from raywe.serving.chores import repeat
from raywe.storage import files
from raywe.storage.artifact import Artifact

log = logging.getLogger(__name__)

Pair = tuple[str, str]
T = TypeVar("T")

CHANGED = "A model's kind or languages have changed; restart the server if this lasts"


def open_translation_model(location: str) -> Artifact:
    """The artifact at `location`, if it can translate."""
    artifact = Artifact(location)
    if (kind := artifact.manifest.kind) not in ("alignment", "seq2seq"):
        raise InputError(
            f"{location}: is of kind {kind!r}, which cannot translate; "
            "give the result of `raywe align` or `raywe train seq2seq`"
        )
    if artifact.meta.get("verdict") == "failed":
        raise AlignmentFailedError(
            f"{location}: this alignment was judged failed, so its translations would be noise"
        )
    if artifact.meta.get("verdict") == "doubtful":
        log.warning("%s: this alignment was judged doubtful; check its translations", location)
    return artifact


def pair_of(artifact: Artifact) -> Pair:
    return artifact.meta["source_lang"], artifact.meta["target_lang"]


class Latest(Generic[T]):
    """What `load` made of the newest usable version of some artifacts.

    A request reads `current` once and keeps it, so it never sees two versions. The files of the
    old one stay mapped, even after the writer has removed them, until its last request ends.
    """

    def __init__(self, locations: Sequence[str], load: Callable[[Sequence[str]], T]) -> None:
        self._locations, self._load = locations, load
        self._tried = self._versions()
        self.current = load(locations)

    def follow(self, seconds: float, report: Callable[[str], None] = lambda outcome: None) -> None:
        """Call `refresh` this often in the background, and `report` each outcome."""

        def poll() -> None:
            if outcome := self.refresh():
                report(outcome)

        if seconds:
            repeat(seconds, poll)

    def refresh(self) -> str | None:
        """Load any new version. Says `loaded` or `refused`, or None if there is none."""
        try:
            if (versions := self._versions()) == self._tried:
                return None
        except Exception:  # The folder is being replaced, or the store is down: look again later.
            return None
        try:
            self.current = self._load(self._locations)
        except Exception as error:  # Whatever is wrong with the new version, the old one serves on.
            log.warning("keeping the loaded models: %s", error)
            if isinstance(error, AlignmentFailedError):  # Else a copy may just be under way.
                self._tried = versions
            return "refused"
        self._tried = versions
        return "loaded"

    def _versions(self) -> list[str]:
        for location in self._locations:
            files.locate(location)[0].invalidate_cache()
        return [Artifact(location).manifest.data for location in self._locations]
