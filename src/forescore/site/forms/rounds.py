"""Forms to draft a round, and to move its deadline."""

from typing import Any

from django import forms
from django.utils import timezone

from forescore.site.forms import InstantField
from forescore.site.forms.conflicts import ConflictCheckedForm
from forescore.site.models import Question, Round, Task, Tournament
from forescore.site.services import opening, rounds

QUANTILE_PRESETS = {
    "One number": [],
    "Median and 80% interval": [0.1, 0.5, 0.9],
    "Median, 50% and 90% intervals": [0.05, 0.25, 0.5, 0.75, 0.95],
}
MAX_HORIZON = 400


class DeadlineForm(ConflictCheckedForm):
    closes_at = InstantField(label="Deadline")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.fields["closes_at"].label = f"Deadline ({timezone.get_current_timezone_name()})"


class RoundForm(DeadlineForm):
    key = forms.CharField(label="Number or name", max_length=60)
    carries_over = forms.BooleanField(
        label="Update round", required=False, help_text="A team's forecast carries over unless the team updates it."
    )
    questions = forms.TypedMultipleChoiceField(coerce=int, widget=forms.CheckboxSelectMultiple({"class": "checklist"}))
    horizon = forms.IntegerField(
        label="Periods to forecast",
        required=False,
        min_value=1,
        max_value=MAX_HORIZON,
        help_text="For series: 12 asks for a year of a monthly one.",
    )
    first = forms.CharField(
        label="First period",
        required=False,
        max_length=32,
        help_text="Leave it empty to start right after the history.",
    )
    quantiles = forms.ChoiceField(label="For each number, ask for", widget=forms.RadioSelect)
    field_order = ["key", "closes_at"]

    def __init__(self, tournament: Tournament, round: Round, *, is_update: bool = False, **options: Any) -> None:
        """`is_update` makes a new round start as an update of the previous one."""
        super().__init__(**options)
        self.tournament, self.round = tournament, round
        questions = list(rounds.get_askable_questions(tournament))
        previous_round = tournament.rounds.exclude(opened_at=None).last()
        previous_tasks = opening.get_previous_tasks(tournament)
        template = round if round.pk else previous_round or round
        self.presets = dict(QUANTILE_PRESETS)
        if template.quantiles not in self.presets.values():
            self.presets[f"{len(template.quantiles)} quantiles, as before"] = template.quantiles
        self.fields["quantiles"].choices = [(name, name) for name in self.presets]
        self.fields["questions"].choices = [(question.id, str(question)) for question in questions]
        self.initial: dict[str, Any] = {
            "quantiles": next(name for name, levels in self.presets.items() if levels == template.quantiles)
        }
        if round.pk:
            self.initial |= _get_draft_values(round)
        else:
            self.initial |= {"key": rounds.generate_key(tournament), "carries_over": is_update}
            self.initial |= _get_default_scope(questions, previous_round, previous_tasks, is_update=is_update)
        if previous_round:
            self.fields["questions"].help_text = "A question with a single outcome is asked in one round only."
        if any(question.id in previous_tasks for question in questions):
            self.fields["horizon"].help_text = "In an update round, leave it empty to ask for the periods that remain."
        else:
            del self.fields["carries_over"]
        if not any(question.kind == Question.Kind.SERIES for question in questions):
            del self.fields["horizon"], self.fields["first"]
        if not any(question.is_numeric for question in questions):
            del self.fields["quantiles"]

    def save_draft(self) -> Round:
        values = self.cleaned_data
        draft = Round(
            id=self.round.id,
            key=values["key"],
            closes_at=values["closes_at"],
            stated=self.round.stated,
            carries_over=values.get("carries_over", False),
            quantiles=self.presets.get(values.get("quantiles"), []),
        )
        questions = list(self.tournament.questions.filter(id__in=values["questions"]))
        return rounds.save_draft(self.tournament, draft, questions, values.get("horizon"), values.get("first", ""))


def _get_draft_values(round: Round) -> dict[str, Any]:
    tasks = list(round.tasks.defer("history", "horizons"))
    values = {name: getattr(round, name) for name in ("key", "closes_at", "carries_over", "horizon")}
    values |= {"questions": [task.question_id for task in tasks], "first": round.first_period}
    # An imported draft states its periods, and has no horizon.
    spans = {(task.periods[0], len(task.periods)) for task in tasks if task.periods}
    if len(spans) == 1 and not (round.horizon or round.carries_over):
        values["first"], values["horizon"] = spans.pop()
    return values


def _get_default_scope(
    questions: list[Question], previous_round: Round | None, previous_tasks: dict[int, Task], *, is_update: bool
) -> dict[str, Any]:
    """Select the series of `previous_round` and the questions never asked."""
    series_tasks = [task for task in previous_tasks.values() if task.periods and task.round == previous_round]
    series_ids = {task.question_id for task in series_tasks}
    horizons = {len(task.periods) for task in series_tasks}
    return {
        "questions": [
            question.id
            for question in questions
            if question.id in series_ids
            # A series that earlier rounds left out is probably there for side forecasts.
            or (question.id not in previous_tasks and not (series_ids and question.kind == Question.Kind.SERIES))
        ],
        "horizon": horizons.pop() if len(horizons) == 1 and not is_update else None,
    }
