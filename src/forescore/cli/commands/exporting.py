from pathlib import Path
from typing import Annotated

from typer import Argument

from forescore.cli.options import Source
from forescore.cli.output import load_tournament, print_note


def run_hub_export(
    source: Source, destination: Annotated[Path, Argument(metavar="DEST", help="The directory to create.")]
) -> None:
    """The hubverse layout, for hubData, hubEvals and hubEnsembles."""
    from forescore.formats.hub.export import export_hub

    for text in export_hub(load_tournament(source), destination):
        print_note(f"Note: {text}")
    print_note(f"Wrote {destination}.")
