from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from forescore.cli.output import print_note

DEFAULT_DATA_DIRECTORY = Path("forescore-data")
Data = Annotated[Path, Option(envvar="FORESCORE_DATA", metavar="DIR", help="The site's data directory.")]
DatabaseUrl = Annotated[
    str | None,
    Option(envvar="FORESCORE_DATABASE_URL", metavar="URL", help="Use PostgreSQL rather than SQLite."),
]


def run_serve(
    data: Data = DEFAULT_DATA_DIRECTORY,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    url: Annotated[str | None, Option("--url", envvar="FORESCORE_URL", help="The address that people type.")] = None,
    database_url: DatabaseUrl = None,
    processes: Annotated[int, Option(min=1, max=64, help="How many processes answer requests.")] = 1,
    demo: Annotated[bool, Option("--demo", help="Add a simulated tournament in mid-course.")] = False,
    check: Annotated[bool, Option("--check", help="Only check the settings for a public site.")] = False,
) -> None:
    """Run the site, where organisers hold tournaments and forecasters take part."""
    from forescore.site.server import serving

    if check:
        serving.check_deployment(data, url, database_url)
    else:
        serving.run_server(data, host, port, url, database_url, processes, demo)


def run_backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The zip to create.")],
    data: Data = DEFAULT_DATA_DIRECTORY,
    database_url: DatabaseUrl = None,
) -> None:
    """Copy a site's database and keys to one file, while it runs."""
    from forescore.site.server import backups

    backups.create_backup(data, database_url, file)
    print_note(f"Wrote {file}. It holds the site's keys and sealed forecasts: keep it private.")


def run_restore(
    file: Annotated[Path, Argument(metavar="FILE", help="A zip made by `forescore backup`.")],
    data: Data = DEFAULT_DATA_DIRECTORY,
    database_url: DatabaseUrl = None,
) -> None:
    """Make a new data directory from a backup."""
    from forescore.site.server import backups

    backups.restore_backup(file, data, database_url)
    print_note(f"Restored the site to {data}. Start it with `forescore serve` and the same options.")
