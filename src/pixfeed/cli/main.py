"""The command group."""

from typing import Any

import click

from pixfeed import __version__
from pixfeed.cli.bench import bench
from pixfeed.cli.demo import demo
from pixfeed.cli.pack import pack
from pixfeed.cli.preview import preview
from pixfeed.cli.stats import stats
from pixfeed.errors import printable


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (OSError, ValueError, ImportError) as error:  # the user's to mend, so one line and no traceback
            raise click.ClickException(printable(error)) from error


@click.group(
    cls=_Commands,
    commands=[bench, demo, pack, preview, stats],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="pixfeed")
def main() -> None:
    """Turn image data sets into augmented training batches."""
