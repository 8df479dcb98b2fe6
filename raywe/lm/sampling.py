"""Sampling lines from a language model."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from raywe.config.lm import GenerateSettings
from raywe.lm.softmax import with_ones
from raywe.lm.tokens import Tokens
from raywe.text.sentence_codes import END, UNKNOWN
from raywe.training.tuning import project

if TYPE_CHECKING:
    from raywe.lm.model import LanguageModel

log = logging.getLogger(__name__)

_LINES_AT_ONCE = 32


def sample_lines(model: "LanguageModel", settings: GenerateSettings) -> Iterator[str]:
    """The prompt as it was typed, with a continuation in which no token is unknown."""
    tokens = model.tokens
    prompt, given, is_open = _read_prompt(tokens, settings.prompt)
    if UNKNOWN in given:
        log.warning("the model does not know %d of the prompt's tokens", given.count(UNKNOWN))
    rng = np.random.default_rng(settings.seed)
    for done in range(0, settings.lines, _LINES_AT_ONCE):
        for ids in _continue(
            model, given, min(_LINES_AT_ONCE, settings.lines - done), settings, rng
        ):
            words = [tokens.spellings[token] for token in ids]
            yield prompt + tokens.splitter.join(words if is_open else ["", *words])


def _read_prompt(tokens: Tokens, prompt: str) -> tuple[str, list[int], bool]:
    """The text to continue, its tokens, and whether the next word follows with no space."""
    given = tokens.encode([prompt]).ids.tolist()
    if tokens.splitter.rule == "characters":
        if given and prompt[-1].isspace():  # Splitting has dropped this space.
            given.append(int(tokens.encode(["a a"]).ids[1]))
        return prompt, given, True
    if prompt.endswith(("'", "’")):  # An elision, as in l'eau, is known by the word after it.
        elided = tokens.encode([prompt + "a"]).ids.tolist()[:-1]
        if 0 < len(elided) < len(given) and elided[-1] != UNKNOWN:
            return prompt, elided, True
    return prompt.rstrip(), given, not prompt.strip()


@torch.inference_mode()
def _continue(
    model: "LanguageModel",
    given: list[int],
    count: int,
    settings: GenerateSettings,
    rng: np.random.Generator,
) -> list[list[int]]:
    lines: list[list[int]] = [[] for _ in range(count)]
    live, everything = np.arange(count), np.arange(len(model.tokens))[None]
    features, state = model.network.advance(
        model.tensor(np.array([[END, *given]])), model.network.start(1)
    )
    features, state = features[[0] * count, -1:], state[[0] * count]
    contexts = np.tile([END, END, *given][-2:], (count, 1))
    for _ in range(settings.max_tokens):
        network = project(with_ones(features[:, 0]), model.output).log_softmax(1).cpu().numpy()
        scores = model.mix(network, contexts, everything).astype(np.float64)
        scores[:, :END] = -np.inf
        drawn = (scores + settings.temperature * rng.gumbel(size=scores.shape)).argmax(1)
        goes_on = drawn != END
        live, drawn = live[goes_on], drawn[goes_on]
        if not len(live):
            break
        for line, token in zip(live, drawn.tolist(), strict=True):
            lines[line].append(token)
        contexts = np.stack([contexts[goes_on, 1], drawn], axis=1)
        features, state = model.network.advance(
            model.tensor(drawn[:, None]), state[model.tensor(goes_on)]
        )
    return lines
