import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from forescore.cli.options import Seed
from forescore.cli.output import print_note, print_text

LEADERBOARD_ROWS = 5


def run_demo(
    directory: Annotated[Path, Argument(metavar="[DIR]", help="The directory to create.")] = Path("forescore-demo"),
    seed: Seed = 0,
) -> None:
    """Make a simulated tournament, and show its leaderboard and report."""
    from forescore.cli.leaderboards import print_leaderboards
    from forescore.ranking.leaderboard import build_leaderboards
    from forescore.report.demo import write_demo

    tournament, report = write_demo(directory, seed)
    print_text(str(tournament), end="\n\n")
    print_leaderboards(build_leaderboards(tournament, top=LEADERBOARD_ROWS))
    quoted_directory = shlex.quote(str(directory))
    print_note(
        f"Wrote the simulated tournament to {directory}. Open its report in a browser:\n"
        f"  {report.resolve().as_uri()}\n"
        f"Then try:\n"
        f"  forescore leaderboard {quoted_directory} --per-question --top 3\n"
        f"  forescore compare {quoted_directory} --by cohort\n"
        f"  forescore serve --demo"
    )
