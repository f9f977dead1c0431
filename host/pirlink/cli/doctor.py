import dataclasses
import json

import click

from pirlink.errors import DeviceError

_STATUS_COLORS = {"ok": "green", "note": "yellow", "fault": "red"}
_MESSAGE_COLUMN = 20


@click.command()
@click.argument("port", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
def command(port: str | None, as_json: bool) -> None:
    """Check this computer, the board and its sensors.

    The board is reset. Without a flash chip, that discards the windows that it holds.
    """
    from pirlink.doctor import diagnose

    findings = []
    for finding in diagnose(port):
        findings.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:5}", fg=_STATUS_COLORS[finding.status])
            message = finding.sentence.replace("\n", "\n" + " " * _MESSAGE_COLUMN)
            click.echo(f"{status}  {finding.subject:11}  {message}")
    if as_json:
        click.echo(json.dumps(list(map(dataclasses.asdict, findings)), indent=2))
    if failed := [finding.subject for finding in findings if finding.status == "fault"]:
        raise DeviceError(f"Not ready ({', '.join(failed)}); each fault above states its fix.")
