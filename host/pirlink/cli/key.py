import click


@click.group()
def command() -> None:
    """List board keys, or copy them to another computer."""


@command.command("list")
def list_keys() -> None:
    """List the boards that have a key on this computer."""
    from pirlink import keystore

    board_names = ", ".join(keystore.list_board_names()) or "none"
    click.echo(f"Keys in {keystore.get_key_directory()}: {board_names}.")


@command.command("export")
@click.argument("file")
@click.option("--board", metavar="NAME", help="Export one board's key; all keys by default.")
def export_keys(file: str, board: str | None) -> None:
    """Write keys to a new FILE that only you can read."""
    from pirlink import keystore

    board_names = ", ".join(keystore.export_keys(file, board))
    click.echo(
        f"Wrote the key of {board_names} to {file}. Anyone with this file can read the board's "
        "signals."
    )


@command.command("import")
@click.argument("file")
@click.option("--force", is_flag=True, help="Replace a different key for the same board.")
def import_keys(file: str, force: bool) -> None:
    """Import the keys in an exported FILE."""
    from pirlink import keystore

    board_names = ", ".join(keystore.import_keys(file, force=force))
    click.echo(f"Imported the key of {board_names}. You can now delete {file}.")
