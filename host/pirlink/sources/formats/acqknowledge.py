"""Reads BIOPAC AcqKnowledge files with bioread."""

import logging

import bioread

from pirlink.errors import SourceError
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.arrays import ArrayChannel, select_array_channels
from pirlink.sources.recording import ChannelLabel, Recording, translate_format_errors

# bioread attaches its own handler, which would print to the user.
logging.getLogger("bioread").handlers = [logging.NullHandler()]


def read_acqknowledge(request: ReadRequest) -> Recording:
    with translate_format_errors(request.path), request.path.open("rb") as file:
        content = bioread.read(file)
        if content is None or any(channel.data is None for channel in content.channels):
            raise SourceError(
                f"{request.path.name} is not a complete AcqKnowledge file; copy it again, or "
                "export it as text."
            )
        channels = [
            ArrayChannel(ChannelLabel(each.name, each.units), each.data, each.samples_per_second)
            for each in content.channels
        ]
    return select_array_channels(channels, request)
