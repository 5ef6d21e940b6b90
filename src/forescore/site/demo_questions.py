"""The wording of the demo's questions. They are about an invented country, and all their values are simulated."""

from typing import Any

SOURCE = "Simulated: no real statistic or event stands behind this question."
SERIES_RULE = "Each month is scored against the latest published figure, so a revision changes the score."
SERIES_DESCRIPTIONS = {
    "life-satisfaction": "The mean answer of 2,000 adults, surveyed each month, to “Overall, how satisfied are you "
    "with your life nowadays?”, from 0 (not at all) to 10 (completely).",
    "consumer-confidence": "The monthly index of how households judge their finances and the economy over the next "
    "twelve months. Its long-run average is 100.",
    "unemployment": "The share of the labour force, aged 15 to 74, that has no work, is looking for it, and could "
    "start within two weeks. It is seasonally adjusted.",
    "trust-in-science": "The share of adults in the monthly survey who trust scientists “a great deal” or “a fair "
    "amount” to act in the public interest.",
    "remote-work": "Full paid days worked from home, as a share of all paid days, among employees aged 20 to 64.",
    "polarisation": "The gap in approval of the government between supporters of the governing parties and "
    "supporters of the opposition, averaged over the month's polls.",
    "rents": "The median monthly rent in new contracts for a two-bedroom flat in the capital, without utilities.",
    "cycling": "Trips past the capital's 40 automatic counters on an average day of the month, seasonally adjusted.",
}
# In the order of the simulator's EVENT_TITLES. Each completes "Resolves yes if, before the question closes, ...".
EVENT_CRITERIA = [
    "the central bank announces a rise of any size in its main policy rate",
    "every union involved withdraws its strike notice (a postponement does not count)",
    "the electoral commission reports a turnout above 60.0% of registered voters in the local elections",
    "both chambers pass the housing bill, with or without amendments",
    "an official weather station measures more than the national record of 40.3 °C",
    "the whole new tram line carries paying passengers by its announced date",
    "the budget passes its final vote while every coalition party is still in government",
    "the first published figure for annual consumer price inflation is under 3.0% in any month",
    "both governments sign the trade agreement (it need not be ratified)",
    "the water authority's daily reading of the main reservoir falls under 50% of capacity",
    "the national team wins its semi-final, including in extra time or on penalties",
    "a rise in the national minimum wage becomes law, whenever it takes effect",
    "the transport ministry grants planning consent for the second runway (later appeals do not count)",
    "more battery-electric than petrol cars are newly registered in any one month",
    "the statistics office announces that census day moves by 30 days or more",
    "the space agency confirms a signal from the probe after touchdown",
]
NEW_QUESTIONS: list[dict[str, Any]] = [
    {
        "key": "rate-cut",
        "kind": "binary",
        "title": "Will the central bank cut its rate before the year ends?",
        "description": "Resolves yes if the central bank announces a cut of any size in its main policy rate by "
        "31 December, at a scheduled meeting or not. Otherwise it resolves no.",
    },
    {
        "key": "largest-party",
        "kind": "choice",
        "title": "Which party will win the most seats?",
        "options": ["Harbour", "Meadow", "Summit"],
        "description": "Resolves to the party with the most seats in the certified result of the next general "
        "election. A tie in seats goes to the party with more votes.",
    },
    {
        "key": "turnout",
        "kind": "number",
        "title": "What will turnout be?",
        "unit": "%",
        "min": 0,
        "max": 100,
        "description": "Ballots cast in the next general election, valid or not, as a percentage of registered "
        "voters. It resolves to the electoral commission's certified figure, to one decimal.",
    },
]


def build_descriptions() -> dict[str, str]:
    """Return the description of each simulated question by key."""
    descriptions = {key: f"{text} {SERIES_RULE}" for key, text in SERIES_DESCRIPTIONS.items()}
    for number, criterion in enumerate(EVENT_CRITERIA, start=1):
        descriptions[f"event-{number}"] = (
            f"Resolves yes if, before the question closes, {criterion}. Otherwise it resolves no."
        )
    return descriptions
