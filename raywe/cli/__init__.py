"""The `raywe` command. Only this layer prints and exits."""

import atexit
import gc
import logging
import os
import shlex
import signal
import sys
from types import FrameType

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError, UnusedCliTokensError

from raywe.errors import InputError, RayweError

# Each is the function of that name in the module of that name, imported only when it is called.
COMMANDS = {
    "run": "Run a whole job file; finished stages are reused.",
    "prepare": "Turn text into tokenised Parquet shards and a vocabulary.",
    "embed": "Train word vectors.",
    "align": "Map two sets of word vectors into one space.",
    "lexicon": "Write an alignment's dictionary.",
    "train": "Train a sentence translator, a language model or a tagger.",
    "evaluate": "Score a model against gold data.",
    "translate": "Translate standard input, line by line.",
    "rescore": "Re-rank an n-best list with sentence translators.",
    "generate": "Sample text from a language model.",
    "tag": "Tag the words of plain text or CoNLL-U.",
    "serve": "Answer translation requests over HTTP.",
    "similar": "List a word's nearest neighbours, or solve an analogy.",
    "convert": "Convert word vectors between formats.",
    "plot": "Draw a model.",
    "info": "Show what an artifact holds.",
}


def build_app() -> App:
    app = App(
        name="raywe",
        help="Word vectors, bilingual dictionaries without parallel data, and translators.",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"raywe.cli.{name}:{name}", name=name, help=summary, sort_key=order)
    return app


def main() -> None:
    _collect_garbage_less()
    _log_to_stderr()
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        build_app()(sys.argv[1:], exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        _fail(_explain(error), InputError.exit_status)
    except RayweError as error:
        _fail(str(error), error.exit_status)
    except BrokenPipeError:  # The reader, such as `head`, has what it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}", InputError.exit_status)
    except KeyboardInterrupt:
        _fail("interrupted", 128 + signal.SIGINT)


def _explain(error: CycloptsError) -> str:
    command, message = " ".join(["raywe", *(error.command_chain or ())]), str(error)
    if not isinstance(error, UnusedCliTokensError | UnknownOptionError):
        return message
    if isinstance(error, UnusedCliTokensError):
        message = f"Too many arguments: {shlex.join(error.unused_tokens or ())}."
    if command == "raywe run":
        return f"{message} Give each of a job's settings as --set NAME=VALUE."
    return f"{message} See `{command} --help`."


def _collect_garbage_less() -> None:
    """Imports make objects that last. Searching them for cycles took a quarter of a short run."""
    gc.set_threshold(10_000, 20, 20)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Its bindings would report each object that is left.
        gc.freeze()


def _fail(message: str, status: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _exit_on_signal(number: int, _frame: FrameType | None) -> None:
    sys.exit(128 + number)  # Unwinds, so that Ray stops and drafts are removed.


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("raywe")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
