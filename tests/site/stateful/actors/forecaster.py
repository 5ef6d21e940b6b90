"""Submit and withdraw forecasts by each route, from fresh and from stale copies."""

import io
from dataclasses import dataclass
from typing import Any

import fastexcel
from django.urls import reverse
from xlsxwriter import Workbook

from forescore.formats.submission import format_quantile_column
from tests.site.factories import PASSWORD, build_upload
from tests.site.stateful.actors.accounts import list_members, list_teammates
from tests.site.stateful.actors.organiser import VALUE_RANGE
from tests.site.stateful.actors.registry import register_action
from tests.site.stateful.environment import Actor, build_url, find_radio_values
from tests.site.stateful.model import Cell, Task, Team, Version

ROUTES = ("question", "sheet", "workbook", "csv", "api")
CONFLICT_FIELD = "conflict-resolution"


@dataclass
class Editor:
    """What `actor` loaded before editing `tasks`: a page, a workbook, or the API's version numbers."""

    actor: Actor
    team: Team
    route: str
    tasks: list[Task]
    change_counts: dict[Task, int]
    initial_rationales: dict[Task, str | None]
    content: Any


def create_version(env, actor, task):
    cells = task.get_cells()
    if task.question.kind == "binary":
        numbers = [env.create_number(0.1, 0.9)]
    elif task.question.kind == "choice":
        numbers = [env.create_number(0.1, 0.4) for _ in cells[1:]]
        numbers.append(round(1 - sum(numbers), 7))
    else:
        numbers = sorted(env.create_number(*VALUE_RANGE) for _ in cells)
    values = dict(zip(cells, numbers, strict=True))
    values |= {cell: env.create_number(*VALUE_RANGE) for cell in env.model.get_side_cells(task)}
    env.last_task = task
    return Version(values, env.create_name("rationale"), actor.user_id)


def build_form_fields(task, version, prefix=""):
    factor = 100 if task.question.kind in ("binary", "choice") else 1
    fields = {f"cell-{index}": f"{version.values[cell] * factor:.10g}" for index, cell in enumerate(task.get_cells())}
    side_values = [value for cell, value in version.values.items() if cell.side_question]
    fields |= {f"side-also-{index}": value for index, value in enumerate(side_values)}
    return {prefix + name: text for name, text in (fields | {"rationale": version.rationale}).items()}


def confirm_outliers(page):
    """Return the fields that confirm each number that `page` queries as far from the history."""
    return {name: values[0] for name, values in find_radio_values(page).items() if name.endswith("-confirm")}


def build_api_forecast(task, version, base_version):
    column = "probability" if task.question.kind in ("binary", "choice") else "value"
    rows = [
        {name: label for name, label in cell._asdict().items() if label} | {column: value}
        for cell, value in version.values.items()
    ]
    return {
        "round": task.round.key,
        "question": task.question.key,
        "rows": [row for row in rows if "side_question" not in row],
        "side": [row for row in rows if "side_question" in row],
        "answers": {"rationale": version.rationale},
        "base_version": base_version,
    }


def build_csv(versions):
    lines = [
        ",".join(str(field or "") for field in (task.question.key, *cell, value, version.rationale))
        for task, version in versions.items()
        for cell, value in version.values.items()
    ]
    return "\n".join([",".join(["question", *Cell._fields, "forecast", "rationale"]), *lines])


def fill_workbook(content, versions):
    """Return the input sheet of the workbook `content`, with `versions` typed in."""
    rows = fastexcel.read_excel(content).load_sheet(0, header_row=None, dtypes="string").to_polars().rows()
    header = next(row for row in rows if "question" in row)
    key_columns = [header.index(name) for name in ("question", "period", "option", "side_question")]
    row_indexes = {tuple(row[column] for column in key_columns): index for index, row in enumerate(rows)}
    output = io.BytesIO()
    with Workbook(output, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        for task, version in versions.items():
            for cell, value in version.values.items():
                column = header.index(format_quantile_column(cell.quantile) if cell.quantile else "forecast")
                sheet.write(row_indexes[task.question.key, cell.period, cell.option, cell.side_question], column, value)
    return output.getvalue()


def read_api_versions(actor):
    return {(row["round"], row["question"]): row["version"] for row in actor.call_api("forecasts").json()}


def get_initial_rationale(model, team, task):
    """A workbook has no questionnaire, so it keeps the answers of this round's version or the latest other one."""
    tasks = sorted((t for t in model.tasks if t.question is task.question), key=lambda t: (t is task, t.round.id))
    versions = filter(None, (model.get_active_version(team, other) for other in reversed(tasks)))
    return next((version.rationale for version in versions), None)


def load_editor(env, actor, task, route):
    model, team, tasks = env.model, actor.team, [task]
    if route != "question":
        siblings = [other for other in model.get_open_tasks() if other.round is task.round and other is not task]
        tasks += env.draw_subset(siblings)
    content = None
    if route == "question":
        content = actor.get(build_url("forecast", task.id))
    elif route == "sheet":
        content = actor.get(build_url("answer_sheet", task.round.id))
    elif route == "workbook":
        content = actor.get(build_url("workbook_file", task.round.id), task=[each.id for each in tasks]).content
    elif route == "api":
        content = read_api_versions(actor)
    change_counts = {each: model.count_changes(team, each) for each in tasks}
    rationales = {each: get_initial_rationale(model, team, each) for each in tasks}
    return Editor(actor, team, route, tasks, change_counts, rationales, content)


def find_conflicts(model, editor):
    if editor.route != "csv":
        return [task for task in editor.tasks if model.count_changes(editor.team, task) != editor.change_counts[task]]
    # A file without versions may replace only its writer's own active forecast.
    latest = {task: model.get_latest_version(editor.team, task) for task in editor.tasks}
    return [
        task for task, v in latest.items() if v and (v.is_withdrawn or v.author_id not in (None, editor.actor.user_id))
    ]


def send_by_api(env, editor, versions, conflicts):
    forecasts = [
        build_api_forecast(task, version, editor.content.get((task.round.key, task.question.key), 0))
        for task, version in versions.items()
    ]
    headers = {"Idempotency-Key": env.create_name("key")}
    response = editor.actor.call_api("forecasts", {"forecasts": forecasts}, **headers)
    is_accepted = env.model.can_write(editor.team, editor.tasks) and not conflicts
    assert (response.status_code == 201) == is_accepted, response.text
    if is_accepted:
        env.receipts.append(response.content)
    if is_accepted and env.is_double_tap:
        assert editor.actor.call_api("forecasts", {"forecasts": forecasts}, **headers).json() == response.json()
    return editor.tasks if is_accepted else []


def send_by_browser(env, editor, versions, conflicts, is_signed_out):
    """Submit, answer the site's queries, and return the tasks that are expected to gain a version."""
    actor, route = editor.actor, editor.route
    prefixes = {task: "" if route == "question" else f"q{task.id}-" for task in editor.tasks}
    tasks = editor.tasks
    if route in ("question", "sheet"):
        page, action, fields = editor.content, "submit", {}
        for task, version in versions.items():
            fields |= build_form_fields(task, version, prefixes[task])
    else:
        content = build_csv(versions) if route == "csv" else fill_workbook(editor.content, versions)
        upload = build_upload("forecasts.csv" if route == "csv" else "filled.xlsx", content)
        page = actor.post(build_url("workbook", editor.tasks[0].round.id), {"action": "upload", "file": upload})
        action, fields = "confirm", {}
        # The preview marks the closed tasks, and its form omits them.
        tasks = [task for task in tasks if env.model.can_write(editor.team, [task])]
        conflicts = [task for task in conflicts if task in tasks]
        if not tasks and 'value="confirm"' not in page.text:
            return []
    if is_signed_out:
        actor.client.cookies.clear()
        page = actor.submit(page, action, fields)
        assert page.wsgi_request.path == reverse("login")
        page, fields = actor.submit(page, "", {"username": actor.email, "password": PASSWORD}), {}
    page = actor.submit(page, action, fields)
    if not env.model.can_write(editor.team, tasks):
        return []
    groups = {name: values for name, values in find_radio_values(page).items() if name.endswith(CONFLICT_FIELD)}
    assert set(groups) == {prefixes[task] + CONFLICT_FIELD for task in conflicts}
    kept_tasks = [task for task in conflicts if env.draw_boolean()]
    choices = confirm_outliers(page)
    for task in conflicts:
        keep_value, replace_value = groups[prefixes[task] + CONFLICT_FIELD]
        choices[prefixes[task] + CONFLICT_FIELD] = keep_value if task in kept_tasks else replace_value
    if choices:
        actor.submit(page, action, choices)
    return [task for task in tasks if task not in kept_tasks]


def send_editor(env, editor, is_signed_out=False):
    model, conflicts = env.model, find_conflicts(env.model, editor)
    versions = {task: create_version(env, editor.actor, task) for task in editor.tasks}
    if editor.route == "api":
        stored_tasks = send_by_api(env, editor, versions, conflicts)
    else:
        stored_tasks = send_by_browser(env, editor, versions, conflicts, is_signed_out)
    for task in stored_tasks:
        if editor.route == "workbook":
            versions[task].rationale = editor.initial_rationales[task]
        model.add_version(editor.team, task, versions[task])
    env.counts["conflicts"] += bool(conflicts)
    env.counts["side forecasts"] += any(model.get_side_cells(task) for task in stored_tasks)
    return bool(stored_tasks)


def list_writable_tasks(env):
    pairs = [(actor, task) for actor in list_members(env) for task in env.model.get_open_tasks()]
    return [(actor, task) for actor, task in pairs if env.model.can_write(actor.team, [task])]


@register_action(list_writable_tasks, weight=2)
def submit_question_page(env, target):
    return send_editor(env, load_editor(env, *target, "question"))


@register_action(list_writable_tasks, weight=2)
def submit_answer_sheet(env, target):
    return send_editor(env, load_editor(env, *target, "sheet"))


@register_action(list_writable_tasks, weight=2)
def submit_workbook(env, target):
    return send_editor(env, load_editor(env, *target, "workbook"))


@register_action(list_writable_tasks, weight=2)
def submit_csv(env, target):
    return send_editor(env, load_editor(env, *target, "csv"))


@register_action(list_writable_tasks, weight=2)
def submit_by_api(env, target):
    return send_editor(env, load_editor(env, *target, "api"))


@register_action(list_writable_tasks)
def submit_after_sign_out(env, target):
    return send_editor(env, load_editor(env, *target, env.draw_item(ROUTES[:-1])), is_signed_out=True)


@register_action(lambda env: [pair for pair in list_writable_tasks(env) if list_teammates(env, pair[0])], weight=3)
def edit_concurrently(env, target):
    """A teammate submits or withdraws between this actor's load and submission."""
    actor, task = target
    editor, teammate = load_editor(env, actor, task, env.draw_item(ROUTES)), list_teammates(env, actor)[0]
    if env.model.get_active_version(actor.team, task) and env.draw_boolean():
        withdraw_forecast(env, (teammate, task))
    else:
        submit_question_page(env, (teammate, task))
    return send_editor(env, editor)


@register_action(list_writable_tasks, weight=3)
def leave_editor_open(env, target):
    env.open_editors.append(load_editor(env, *target, env.draw_item(ROUTES)))
    return True


@register_action(lambda env: [editor for editor in env.open_editors if editor.actor.team is editor.team], weight=3)
def submit_open_editor(env, editor):
    env.open_editors = [other for other in env.open_editors if other is not editor]
    return send_editor(env, editor)


def list_unwritable_tasks(env):
    pairs = [(actor, task) for actor in env.forecasters for task in env.model.tasks]
    return [(actor, task) for actor, task in pairs if not env.model.can_write(actor.team, [task])]


@register_action(list_unwritable_tasks, weight=2)
def submit_without_permission(env, target):
    """The task is closed, or the actor has no approved team. The action succeeds if nothing is stored."""
    actor, task = target
    version = create_version(env, actor, task)
    assert actor.call_api("forecasts", {"forecasts": [build_api_forecast(task, version, None)]}).status_code >= 400
    actor.post(build_url("forecast", task.id), {"action": "submit"} | build_form_fields(task, version))
    actor.post(build_url("forecast", task.id), {"action": "withdraw"})
    return True


@register_action(list_writable_tasks)
def submit_invalid_forecast(env, target):
    """The action succeeds if nothing is stored, and the page keeps what was typed."""
    actor, task = target
    version = create_version(env, actor, task)
    fields = build_form_fields(task, version) | {"cell-0": env.draw_item(["many", "1e999", "", "nan"])}
    assert version.rationale in actor.submit(actor.get(build_url("forecast", task.id)), "submit", fields).text
    return True


def list_active_forecasts(env):
    return [(actor, task) for actor, task in list_writable_tasks(env) if env.model.get_active_version(actor.team, task)]


@register_action(list_active_forecasts, weight=2)
def withdraw_forecast(env, target):
    actor, task = target
    if env.draw_boolean():
        actor.submit(actor.get(build_url("forecast", task.id)), "withdraw")
    else:
        response = actor.call_api("withdrawals", {"round": task.round.key, "question": task.question.key})
        assert response.status_code == 201, response.text
        env.receipts.append(response.content)
    env.model.get_active_version(actor.team, task).is_withdrawn = True
    return True


@register_action(list_active_forecasts)
def withdraw_from_stale_page(env, target):
    """The action succeeds if the newer version stays."""
    actor, task = target
    page = actor.get(build_url("forecast", task.id))
    submit_by_api(env, (env.draw_item([*list_teammates(env, actor), actor]), task))
    actor.submit(page, "withdraw")
    return True
