"""Renders an HTML template to a file."""

import logging
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import jinja2

from pirlink.fileio.atomic_write import stage_output_files
from pirlink.presentation.formatting import format_elapsed_time, strip_directories

logger = logging.getLogger(__name__)

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("pirlink.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["format_elapsed_time"] = format_elapsed_time


def write_page(
    template_name: str,
    context: Mapping[str, object],
    path: Path,
    force: bool,
    input_paths: Sequence[Path],
) -> None:
    """Write the page atomically. `force` replaces an existing file, unless in `input_paths`."""
    html = _ENVIRONMENT.get_template(template_name).render(context, version=version("pirlink"))
    logger.debug("Writing %s (%d characters) to %s", template_name, len(html), path)
    with stage_output_files([path], force, input_paths) as staging_directory:
        # A file name in the page can contain surrogates for undecodable bytes.
        (staging_directory / path.name).write_text(html, encoding="utf-8", errors="replace")


def describe_channel_model(channel_setting: object, is_emulated: bool) -> str:
    """Return the display name of the `channel` setting, or of its default if it is None."""
    channel_setting = channel_setting or ("paper" if is_emulated else "none")
    return strip_directories(channel_setting) if isinstance(channel_setting, str) else "custom"
