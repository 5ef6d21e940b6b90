"""The expected state of a tournament, as the guides specify it. This module imports nothing from the site."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

ANNULLED = "annulled"
MIN_CROWD_SIZE = 5
HISTORY_LENGTH = 8


class Cell(NamedTuple):
    period: str | None = None
    quantile: float | None = None
    option: str | None = None
    side_question: str | None = None


def format_period(month_index: int) -> str:
    return f"{2018 + month_index // 12}-{month_index % 12 + 1:02}"


@dataclass(eq=False)
class Observation:
    month_index: int | None  # None for an outcome or an annulment
    value: str


@dataclass(eq=False)
class Question:
    id: int
    key: str
    kind: str
    options: list[str]
    closes_at: datetime | None = None  # set if it stays open for updates
    is_closed_early: bool = False
    observations: list[Observation] = field(default_factory=list)  # without the undone ones
    pending_values: dict[int, str] = field(default_factory=dict)  # by month index

    def get_values(self) -> dict[int | None, str]:
        return {observation.month_index: observation.value for observation in self.observations}

    def get_month_indexes(self) -> list[int]:
        return sorted(index for index in self.get_values() if index is not None)

    def is_resolved(self) -> bool:
        return None in self.get_values()


@dataclass(eq=False)
class Round:
    id: int
    key: str
    closes_at: datetime
    questions: list[Question]
    quantiles: list[float]
    horizon: int | None
    is_update: bool
    side_question: Question | None  # when the draft was saved
    has_feedback: bool = False


@dataclass(eq=False)
class Task:
    round: Round
    question: Question
    month_indexes: list[int]
    side_questions: list[Question]
    id: int = 0

    def __repr__(self) -> str:
        return f"{self.round.key}/{self.question.key}"

    def get_periods(self) -> list[str | None]:
        return [format_period(index) for index in self.month_indexes] or [None]

    def get_cells(self) -> list[Cell]:
        """Return the cells in the order of the form's fields, without side forecasts."""
        if self.question.kind in ("binary", "choice"):
            return [Cell(option=option) for option in self.question.options or [None]]
        return [Cell(period, level) for period in self.get_periods() for level in self.round.quantiles or [None]]


@dataclass(eq=False)
class Team:
    id: int
    name: str
    status: str
    is_lay: bool = False
    is_disqualified: bool = False


@dataclass
class Version:
    values: dict[Cell, float]
    rationale: str | None
    author_id: int | None
    is_carried: bool = False
    is_withdrawn: bool = False


@dataclass
class Model:
    now: datetime
    questions: list[Question] = field(default_factory=list)
    drafts: list[Round] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    teams: list[Team] = field(default_factory=list)
    teams_by_user_id: dict[int, Team] = field(default_factory=dict)
    versions: dict[tuple[Team, Task], list[Version]] = field(default_factory=dict)
    side_question: Question | None = None
    time_zone: str = "UTC"
    is_public: bool = False
    is_published: bool = False
    needs_approval: bool = False
    shows_crowd: bool = False
    disclosed_markers: set[str] = field(default_factory=set)
    erased_markers: set[str] = field(default_factory=set)

    # Tasks and rounds.

    def is_open(self, task: Task) -> bool:
        return self.now < (task.question.closes_at or task.round.closes_at) and not task.question.is_closed_early

    def is_revealed(self, task: Task) -> bool:
        return task.round.closes_at <= self.now and not self.is_open(task)

    def get_open_tasks(self) -> list[Task]:
        return [task for task in self.tasks if self.is_open(task)]

    def get_open_rounds(self) -> list[Round]:
        return [round for round in self.rounds if self.now < round.closes_at]

    def get_closed_rounds(self) -> list[Round]:
        return [round for round in self.rounds if round.closes_at <= self.now]

    def get_future_deadlines(self) -> list[datetime]:
        return sorted({task.question.closes_at or task.round.closes_at for task in self.get_open_tasks()})

    def get_latest_task(self, question: Question) -> Task | None:
        return next((task for task in reversed(self.tasks) if task.question is question), None)

    def get_askable_questions(self) -> list[Question]:
        return [q for q in self.questions if not (q.is_resolved() or (q.kind != "series" and self.get_latest_task(q)))]

    def get_side_cells(self, task: Task) -> list[Cell]:
        keys = [self.side_question.key] if self.side_question in task.side_questions else []
        return [Cell(period, side_question=key) for key in keys for period in task.get_periods()]

    def set_side_question(self, question: Question | None) -> None:
        self.side_question = question
        for task in self.get_open_tasks():
            if task.month_indexes and question not in (None, task.question):
                task.side_questions.append(question)

    def plan_tasks(self, round: Round) -> list[Task] | None:
        """Return the tasks that the draft `round` would ask, or None if it cannot open."""
        tasks = []
        for question in round.questions:
            previous = self.get_latest_task(question) if round.is_update else None
            if question not in self.get_askable_questions() or (question.closes_at or round.closes_at) <= self.now:
                return None
            if previous and (self.is_open(previous) or previous.round.quantiles != round.quantiles):
                return None
            indexes, side_questions = [], []
            if question.kind == "series":
                first_index = question.get_month_indexes()[-1] + 1
                remaining = [index for index in previous.month_indexes if index >= first_index] if previous else []
                indexes = list(range(first_index, first_index + round.horizon)) if round.horizon else remaining
                if not indexes:
                    return None
                side_questions = [q for q in (round.side_question, self.side_question) if q not in (None, question)]
            tasks.append(Task(round, question, indexes, side_questions))
        return tasks if tasks and self.now < round.closes_at else None

    def open_round(self, round: Round, tasks: list[Task]) -> None:
        for task in tasks if round.is_update else ():
            for team in self.teams:
                source = self.get_active_version(team, self.get_latest_task(task.question))
                periods = set(task.get_periods())
                if source and team.status == "approved" and not team.is_lay:
                    values = {cell: value for cell, value in source.values.items() if cell.period in periods}
                    if periods == {cell.period for cell in values}:
                        self.add_version(team, task, Version(values, source.rationale, None, is_carried=True))
        self.drafts.remove(round)
        self.rounds.append(round)
        self.tasks += tasks

    # Observations.

    def is_asked(self, question: Question, month_index: int) -> bool:
        return any(
            question in (task.question, *task.side_questions) and month_index in task.month_indexes
            for task in self.get_open_tasks()
        )

    def record_value(self, question: Question, month_index: int | None, value: str) -> None:
        if (question.get_values() | question.pending_values).get(month_index) == value:
            return
        if month_index is not None and self.is_asked(question, month_index):
            question.pending_values[month_index] = value
            return
        question.observations.append(Observation(month_index, value))
        if month_index is None and any(task.question is question for task in self.get_open_tasks()):
            question.is_closed_early = True

    def release_pending_values(self) -> None:
        for question in self.questions:
            for index in [index for index in question.pending_values if not self.is_asked(question, index)]:
                question.observations.append(Observation(index, question.pending_values.pop(index)))

    def undo_observation(self, question: Question, observation: Observation) -> None:
        question.observations.remove(observation)
        question.is_closed_early &= question.is_resolved()

    def rename_option(self, question: Question, old_name: str, new_name: str) -> None:
        question.options[question.options.index(old_name)] = new_name
        for observation in question.observations:
            observation.value = new_name if observation.value == old_name else observation.value
        for (_, task), versions in self.versions.items():
            for version in versions if task.question is question else ():
                version.values = {
                    cell._replace(option=new_name) if cell.option == old_name else cell: value
                    for cell, value in version.values.items()
                }

    # Forecasts.

    def get_latest_version(self, team: Team, task: Task | None) -> Version | None:
        return self.versions.get((team, task), [None])[-1]

    def get_active_version(self, team: Team, task: Task | None) -> Version | None:
        version = self.get_latest_version(team, task)
        return version if version and not version.is_withdrawn else None

    def count_changes(self, team: Team, task: Task) -> int:
        """A page or file is stale if this count has increased since it was loaded."""
        return sum(1 + version.is_withdrawn for version in self.versions.get((team, task), ()))

    def can_write(self, team: Team | None, tasks: list[Task]) -> bool:
        return team is not None and team.status == "approved" and all(map(self.is_open, tasks))

    def add_version(self, team: Team, task: Task, version: Version) -> None:
        self.versions.setdefault((team, task), []).append(version)

    # Teams.

    def get_member_ids(self, team: Team) -> list[int]:
        return [user_id for user_id, other in self.teams_by_user_id.items() if other is team]

    def set_status(self, team: Team, status: str) -> None:
        if team.status in (status, "left"):
            return
        team.status = status
        for task in self.get_open_tasks():
            version = self.get_active_version(team, task)
            if version and (status == "left" or (status == "declined" and version.is_carried)):
                version.is_withdrawn = True

    def remove_member(self, user_id: int) -> None:
        team = self.teams_by_user_id.pop(user_id)
        if not self.get_member_ids(team):
            self.set_status(team, "left")

    def erase_team(self, team: Team) -> None:
        for user_id in self.get_member_ids(team):
            del self.teams_by_user_id[user_id]
        self.erased_markers.add(team.name)
        for key, versions in self.versions.items():
            if key[0] is team:
                self.erased_markers |= {version.rationale for version in versions if version.rationale}
                versions[:] = [replace(version, rationale=None, author_id=None) for version in versions]

    # Confidentiality. Each number and rationale is unique, so its text is a marker of the version that holds it.

    def update_disclosed_markers(self) -> None:
        """A carried forecast is public through its first round, and a reopened question through its earlier close."""
        for (_, task), versions in self.versions.items():
            crowd_size = sum(self.get_active_version(team, task) is not None for team in self.teams)
            if self.is_revealed(task):
                self.disclosed_markers |= get_markers(versions)
            elif self.shows_crowd and crowd_size >= MIN_CROWD_SIZE:  # the median is one member's number
                self.disclosed_markers |= get_markers([replace(versions[-1], rationale=None)])

    def get_sealed_markers(self, viewer_teams: set[Team | None]) -> set[str]:
        versions = [v for (team, _), each in self.versions.items() if team not in viewer_teams for v in each]
        return get_markers(versions) - self.disclosed_markers

    def get_withheld_markers(self) -> set[str]:
        return {value for question in self.questions for value in question.pending_values.values()}


def get_markers(versions: list[Version]) -> set[str]:
    """Return each rationale, and each number as a fraction and as a percentage."""
    numbers = {value * factor for version in versions for value in version.values.values() for factor in (1, 100)}
    return {f"{number:.10g}" for number in numbers} | {version.rationale for version in versions if version.rationale}
