"""The command line. `pirlink NAME` runs `command` in the module NAME of this package.

`pirlink --help` imports every command module, so each defers its slow imports until it runs.
"""

import importlib
import logging
import pkgutil
import sys

import click

from pirlink.errors import PirlinkError

logger = logging.getLogger(__name__)

_SIGINT_EXIT_STATUS = 130


class _ModuleGroup(click.Group):
    """A group whose commands are this package's public modules."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(__path__)
        return [module.name.replace("_", "-") for module in modules if module.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        command.name = cmd_name
        return command


@click.group(cls=_ModuleGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pirlink")
@click.option("-v", "--verbose", is_flag=True, help="Print a debug log and full tracebacks.")
def pirlink(verbose: bool) -> None:
    """Stream ECG and PPG from a wearable for the least energy."""
    if verbose:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        logging.getLogger("pirlink").setLevel(logging.DEBUG)


def main() -> None:
    """Run the command line. An expected error prints one message and exits with status 1."""
    try:
        sys.exit(pirlink.main(prog_name="pirlink", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        command_path = error.ctx.command_path if error.ctx else "pirlink"
        sys.exit(f"{error.format_message().rstrip('.?')}; see `{command_path} --help`.")
    except (PirlinkError, click.ClickException) as error:
        logger.debug("The command failed", exc_info=True)
        sys.exit(" ".join(str(error).split()))
    except click.Abort:
        logger.debug("The command was interrupted", exc_info=True)
        sys.exit(_SIGINT_EXIT_STATUS)
