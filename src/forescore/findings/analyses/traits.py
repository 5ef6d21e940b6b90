"""Which traits of forecasters and entries go with accuracy?"""

from collections.abc import Sequence

from forescore.errors import InsufficientDataError
from forescore.findings import attributes
from forescore.findings.estimators.regression import (
    TraitEffects,
    add_trait_columns,
    claim_trait_effects,
    estimate_trait_effects,
)
from forescore.findings.finding import Evidence
from forescore.findings.frame import ModelFrame, use_question_cells


def analyze_traits(evidence: Evidence, frame: ModelFrame, names: Sequence[str] = ()) -> TraitEffects:
    """Fit all traits in one model, within each round and question."""
    evidence.attributes = list(names) or attributes.list_covariates(frame.tournament)
    if not evidence.attributes:
        raise InsufficientDataError("traits of forecasters or entries, such as experience, team size or confidence")
    rows, traits = add_trait_columns(evidence, frame.tournament, frame.rows, evidence.attributes)
    table, formula = estimate_trait_effects(evidence, frame, "overall", rows, traits)
    evidence.add_rows("traits", table)
    evidence.set_main_table("traits")
    effects = claim_trait_effects(evidence, frame, "trait", rows, traits, table, formula)
    evidence.add_caveat("trait_association")
    if any(trait.versus is None for trait in traits):
        evidence.add_caveat("numeric_trait_spread")
    if rows["round"].n_unique() > 1:
        with evidence.try_part("the model that ignores rounds"):
            table, _ = estimate_trait_effects(evidence, frame, "ignoring rounds", use_question_cells(rows), traits)
            evidence.add_rows("traits", table)
    return effects
