"""Notes on the effects that a design cannot estimate, or estimates from very few rows."""

from itertools import compress

import numpy as np

from forescore.stats.design import Design
from forescore.stats.formula import format_term
from forescore.stats.variables import Factor, Variables
from forescore.wording import format_list

LOW_SUPPORT_ROWS = 3


def list_design_caveats(design: Design, variables: Variables) -> list[str]:
    notes = [
        f"{variable} has one level in the rows used ({values.labels[0]}), so its effect cannot be estimated."
        for variable, values in variables.predictors.items()
        if isinstance(values, Factor) and len(values) == 1
    ]
    support = design.count_support()
    for block in design.blocks:
        if not block.numbers and (empty_count := (design.rows_in_cell[block.columns] == 0).sum()):
            notes.append(
                f"No rows for {empty_count:,} of the {len(block.columns):,} cells of {format_term(block.term)}: "
                "means that need those cells cannot be estimated, and tests use the other cells."
            )
    if aliased_names := format_list(compress(design.names, ~design.estimated & (support > 0))):
        notes.append(
            f"Cannot estimate {aliased_names}: constant, or a sum of earlier columns, "
            "whose coefficients take up the effect."
        )
    if low_support_names := format_list(
        compress(design.names, design.estimated & (support <= LOW_SUPPORT_ROWS) & (support < design.n))
    ):
        notes.append(f"Estimated from a group of at most {LOW_SUPPORT_ROWS} rows: {low_support_names}.")
    terms = {block.term for block in design.blocks}
    for block in design.blocks:
        for number in filter(block.numbers.__contains__, block.term):
            values, remaining_term = (
                np.asarray(variables.predictors[number]),
                tuple(v for v in block.term if v != number),
            )
            if remaining_term and remaining_term in terms and abs(values.mean()) > 1e-6 * values.std():
                notes.append(
                    f"{format_term(remaining_term)} is tested where {number} is 0; "
                    f"write scale({number}) to test it at the mean."
                )
    return notes


def list_cluster_caveats(unmeasured: np.ndarray, cluster: str) -> list[str]:
    if not unmeasured.size:
        return []
    return [f"Some effects rest on a single {cluster}, so their robust errors cannot be estimated."]
