"""The entry point of the `pixfeed` command, which gathers its subcommands and reports their errors."""

import warnings
from typing import Any

import click

from pixfeed import __version__
from pixfeed.cli.bench import bench
from pixfeed.cli.check import check
from pixfeed.cli.demo import demo
from pixfeed.cli.info import info
from pixfeed.cli.pack import pack
from pixfeed.cli.preview import preview
from pixfeed.cli.stats import stats
from pixfeed.errors import printable
from pixfeed.storage.errors import StorageError


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without the file and line that Python would add."""
    click.echo(f"Warning: {printable(message)}", err=True)


class _Commands(click.Group):
    """A group of commands in which a user's mistake gets one plain line, and no traceback.

    Messages may quote file names, so they are made `printable`: a name's escape codes must not reach the terminal.
    """

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _print_warning
                return super().invoke(context)
        except BrokenPipeError:
            raise  # as after `| head`, which click ends quietly
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message())) from error
        except (OSError, ValueError, ImportError, MemoryError, StorageError) as error:
            raise click.ClickException(printable(error)) from error


@click.group(
    cls=_Commands,
    commands=[bench, check, demo, info, pack, preview, stats],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="pixfeed")
def main() -> None:
    """Turn image data sets into augmented training batches."""
