"""The command line. Heavy imports wait inside the commands, so that --help is quick."""

import gc
import io
import signal
import sys

import typer

from crossbits.cli import evaluate, manage, originals, search, serve
from crossbits.cli.console import warn

app = typer.Typer(
    help="Cross-modal search by learned hashing. With no command, opens the app. "
    "--version prints the version.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = {
    "app": serve.app,
    "search": search.search,
    "get": manage.get,
    "build": manage.build,
    "add": manage.add,
    "remove": manage.remove,
    "sync": originals.sync,
    "check": originals.check,
    "duplicates": originals.duplicates,
    "retrain": manage.retrain,
    "list": manage.list_collections,
    "show": manage.show,
    "copy": manage.copy,
    "export": manage.export,
    "delete": manage.delete,
    "evaluate": evaluate.evaluate,
    "tune": evaluate.tune,
    "reproduce": evaluate.reproduce,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)  # type: ignore[type-var]


def main(arguments: list[str] | None = None) -> None:
    """Run a command; a user's mistake ends in one message and status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        from importlib.metadata import version

        typer.echo(f"crossbits {version('crossbits')}")
        sys.exit(0)
    if not arguments or arguments[0] not in (*_COMMANDS, "--help"):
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
