"""The command group."""

import warnings
from typing import Any

import click

from pixfeed import __version__
from pixfeed.cli.bench import bench
from pixfeed.cli.check import check
from pixfeed.cli.demo import demo
from pixfeed.cli.pack import pack
from pixfeed.cli.preview import preview
from pixfeed.cli.stats import stats
from pixfeed.errors import printable


class _Commands(click.Group):
    """A user's mistake gets one plain line, and no traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: click.echo(f"Warning: {printable(message)}", err=True)
                return super().invoke(context)
        except BrokenPipeError:
            raise
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message())) from error
        except (OSError, ValueError, ImportError, MemoryError) as error:
            raise click.ClickException(printable(error)) from error


@click.group(
    cls=_Commands,
    commands=[bench, check, demo, pack, preview, stats],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="pixfeed")
def main() -> None:
    """Turn image data sets into augmented training batches."""
