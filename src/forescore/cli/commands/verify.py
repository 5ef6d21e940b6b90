from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def run_verify(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="An export or public record, receipts, registration files."),
    ],
    key: Annotated[str | None, Option(metavar="HEX", help="The public key that the site publishes.")] = None,
) -> None:
    """Check an export, receipts and registration files against each other, offline.

    Names what was changed, dropped or added, and then exits with status 1.
    """
    from forescore.record.verification import verify

    verdict = verify(*files, key=key)
    print(verdict)
    if not verdict.ok:
        raise Exit(1)
