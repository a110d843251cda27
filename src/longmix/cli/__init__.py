"""The ``longmix`` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from longmix import __version__
from longmix.cli import looking, modelling
from longmix.cli.declaring import Command, expanded
from longmix.cli.terminal import prepare_streams, show_error, show_warning
from longmix.errors import LongmixError

_EXAMPLES = """\b
Try it on bundled data:
  longmix fit sleepstudy "Reaction ~ Days + (Days | Subject)"

\b
From a sheet with columns id, arm, bp_week0, bp_week4, ... to a report:
  longmix reshape trial.xlsx long.csv --unit id --index week --values bp
  longmix explore long.csv --response bp --index week --unit id --by arm
  longmix fit long.csv "bp ~ week * arm + (week | id)" --report report.html

`longmix COMMAND --help` gives a command's options and more examples.
"""

# Rich's help would read brackets as markup, and takes longer to import than all the rest.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Longitudinal data analysis: mixed models, within-unit covariance, GEE and posteriors."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"longmix {__version__}" if version else context.get_help())
        raise typer.Exit


for _command in (
    modelling.fit,
    modelling.bayes,
    modelling.gee,
    modelling.compare,
    looking.explore,
    looking.reshape,
    looking.datasets,
):
    app.command(cls=Command)(expanded(_command))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exits 0 on success, 2 on bad input and 130 on Ctrl-C."""
    prepare_streams()
    if arguments is None:
        # Searching freshly imported libraries for garbage, and again on the way out, takes a
        # third of a small fit's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            # After Ctrl-C, joblib would count the work that was lost.
            warnings.filterwarnings("ignore", ".*tasks", UserWarning, "joblib")
            app(arguments, prog_name="longmix")
    except LongmixError as error:
        show_error(str(error))
        sys.exit(2)
    except MemoryError:
        show_error("There is not enough memory for this. Use fewer rows, or a simpler model.")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
