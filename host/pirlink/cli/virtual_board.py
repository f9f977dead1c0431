"""The command `pirlink virtual-board`."""

import signal
import threading

import click


@click.command()
@click.argument("source", default="synthetic")
@click.option("--wiring", metavar="FILE", help="Fit the sensors and pins of this TOML file.")
@click.option("--ecg", metavar="NAME", help="A recording's ECG channel, or none.")
@click.option("--ppg", metavar="NAME", help="A recording's PPG channel, or none.")
@click.option("--fs", type=float, metavar="HZ", help="The sample rate, if the file has none.")
def command(
    source: str, wiring: str | None, ecg: str | None, ppg: str | None, fs: float | None
) -> None:
    """Serve a virtual XIAO on a serial port, and print the port.

    The board has MicroPython and no firmware, so run `pirlink flash` on it first. SOURCE drives
    its sensors: synthetic (default) or a recording. Ctrl-C or SIGTERM stops it.
    """
    from pirlink.cli._console import print_notice
    from pirlink.emulation.virtual_board import check_installation
    from pirlink.errors import DeviceError
    from pirlink.sources import open_source

    if not hasattr(signal, "SIGHUP"):
        raise DeviceError("Windows has no pseudo-terminals; use `pirlink run --device virtual`.")
    signals = open_source(source, ecg=ecg, ppg=ppg, fs=fs)
    check_installation()
    from pirlink.emulation.virtual_board.pty_server import open_server

    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    with open_server(signals, wiring=wiring) as server:
        click.echo(server.path)
        print_notice(f"A virtual XIAO is on this port. Next: pirlink flash {server.path}")
        server.serve(stop_event)
