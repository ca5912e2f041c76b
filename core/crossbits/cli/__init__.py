"""The command line. Heavy modules load only when a command uses them, so that --help is quick."""

import gc
import io
import signal
import sys
from collections.abc import Callable

import typer

from crossbits.cli import evaluate, manage, originals, search, serve
from crossbits.cli.console import warn

_HELP = "Cross-modal search by learned hashing. With no command, opens the app. --version prints the version."
_COMMANDS: list[Callable[..., None]] = [serve.app, search.search]
_COMMANDS += [manage.get, manage.build, manage.add, manage.remove, manage.retrain]
_COMMANDS += [originals.sync, originals.check, originals.duplicates]
_COMMANDS += [manage.list_, manage.show, manage.copy, manage.export, manage.delete]
_COMMANDS += [evaluate.evaluate, evaluate.tune, evaluate.reproduce]

app = typer.Typer(help=_HELP, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in _COMMANDS:
    app.command(_command.__name__.rstrip("_"))(_command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command; a user's mistake ends in one message and status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        from importlib.metadata import version

        typer.echo(f"crossbits {version('crossbits')}")
        sys.exit(0)
    if not arguments or arguments[0] not in ("--help", *(one.name for one in app.registered_commands)):
        arguments = ["app", *arguments]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows cannot carry every caption
    # Unwinding, as Ctrl-C does, clears temporary folders and half-written files away.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make many objects and little garbage, and looking for it would take a sixth of a search.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        app(arguments, prog_name="crossbits")
    except (ValueError, OSError) as error:
        warn(error, "Error: ")
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)
        gc.set_threshold(*thresholds)
