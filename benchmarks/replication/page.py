"""Print docs/replication.md: the Forecasting Collaborative's published results beside Forescore's.

python benchmarks/replication/page.py [DIRECTORY]

Without a directory that holds the study's two files, they are downloaded.
"""

import sys
from pathlib import Path

from results import Results

import forescore

# The note that explains a row that differs, by the start of its name. A row that differs without one is an error.
NOTES = {
    "Cohort, in the full": "1",
    "Questions on which teams": "3, 4",
    "Round 2, average": "3",
    "Round 2, polarisation": "3",
    "Questions with MASE": "4",
    "Mean correlation": "5",
    "Cohort, on that": "5",
    "That correlation": "5",
    "Error against": "5",
    "The same in round": "5",
    "The same for changes": "5",
    "Early less late": "5",
    "Round, with covariates": "5",
    "Odd against": "5",
    "Round 1 against": "5",
    "Updated for": "6",
    "Side forecast": "6",
    "Teams in the top": "8",
    "Top five": "8",
    "Entries updated": "9",
    "Explicit African American bias": "10",
    "Negative affect": "10",
}


def compare_with_published(published, value):
    """Return `value` in the format of `published`, and whether they agree."""
    digits = len(published.partition(".")[2])
    if published.startswith("<"):
        agrees = value < float(published[1:])
        return published if agrees else f"{value:.3f}", agrees
    text = f"{value + 1e-9:z.{digits}f}"  # a half goes up
    if published.lstrip("-").startswith("."):
        text = text.replace("0.", ".", 1)
    return text, abs(float(text) - float(published)) < (1.5 * 10**-digits if digits else 0.5)


def format_markdown(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |".replace("  |", " |") for line in lines)


def build_page(tournament):
    results, agreements = Results(tournament), []

    def format_comparisons(rows, default_note=None):
        lines = []
        for label, published, values in rows:
            formatted, agree = zip(
                *(compare_with_published(a, b) for a, b in zip(published.split(), values, strict=True)), strict=True
            )
            notes = (
                [default_note] if default_note else [note for start, note in NOTES.items() if label.startswith(start)]
            )
            agreements.append(all(agree))
            if not all(agree) and not notes:
                raise SystemExit(f"No note explains {label}: {published} against {formatted}")
            lines.append([label, published.replace(" ", ", "), ", ".join(formatted), "" if all(agree) else notes[0]])
        return format_markdown(["Result", "Published", "Forescore", "Note"], lines)

    first = [(label, *text.rsplit(" ", 1), values) for label, text, values in results.list_table_1_rows()]
    bayes = [[label, factor, f"{values[-1]:,.2f}"] for label, _, factor, values in first]
    walks = [
        [label, text, f"{from_march:.2f}", f"{from_september:.2f}"]
        for label, text, from_march, from_september in results.list_random_walk_rows()
    ]
    section_names = (
        "participants",
        "benchmarks",
        "difficulty",
        "rounds",
        "consistency",
        "approaches",
        "table_s4",
        "table_s5",
    )
    cohorts, updating = results.get_finding("cohorts", "cohort").verdict, results.get_finding("updating").verdict
    pooled = next(sentence for sentence in cohorts if sentence.startswith("Pooled"))
    parts = {name: format_comparisons(getattr(results, f"list_{name}_rows")()) for name in section_names} | {
        "cohorts_table": format_comparisons(results.list_cohorts_rows()),
        "table_1": format_comparisons((label, text, values[:-1]) for label, text, _, values in first),
        "bayes": format_markdown(["Question", "Published", "Forescore"], bayes),
        "walks": format_markdown(["Question", "Published", "From March", "From September"], walks),
        "table_s8": format_comparisons(results.list_table_s8_rows(), "random draws"),
        "updating_table": format_comparisons(results.list_updating_rows()),
        "cohorts": cohorts[0],
        "pooled": pooled,
        "traits": " ".join(results.get_finding("traits").verdict),
        "updating": updating[0],
        "beaten": results.list_benchmarks_rows()[2][2][1] or "none",
    }
    template = Path(__file__).with_name("page.md").read_text(encoding="utf-8")
    return template.format(agreeing=sum(agreements), total=len(agreements), **parts)


if __name__ == "__main__":
    sys.stdout.buffer.write(build_page(forescore.import_collaborative(*sys.argv[1:2])).encode())
