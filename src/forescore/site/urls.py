"""The site's routes. tests/site/test_roles.py states which roles may use each."""

from django.urls import URLPattern, include, path

from forescore.site.views import coding, teams
from forescore.site.views.idempotency import View, make_post_idempotent
from forescore.site.views.organise import observations, people, questionnaires, questions, rounds, tournaments


def build_route(pattern: str, view: View, name: str) -> URLPattern:
    return path(pattern, make_post_idempotent(view), name=name)


organiser_patterns = [
    build_route("", tournaments.show_dashboard, "organise"),
    build_route("settings/", tournaments.edit_settings, "settings"),
    build_route("rules/", tournaments.edit_rules, "rules"),
    build_route("attributes/", tournaments.classify_attributes, "attributes"),
    build_route("questions/", questions.list_questions, "questions"),
    build_route("questions/upload/", questions.upload_questions, "upload_questions"),
    build_route("questions/data/", observations.upload_observations, "upload_observations"),
    build_route("questions/new/", questions.edit_question, "new_question"),
    build_route("questions/<int:question_id>/", questions.edit_question, "question"),
    build_route("rounds/new/", rounds.manage_round, "new_round"),
    build_route("rounds/<int:round_id>/", rounds.manage_round, "round"),
    build_route("questionnaires/", questionnaires.list_questionnaires, "questionnaires"),
    build_route("questionnaires/<slug:name>/", questionnaires.edit_item, "new_item"),
    build_route("questionnaires/<slug:name>/<slug:key>/", questionnaires.edit_item, "item"),
    build_route("teams/", people.list_teams, "teams"),
    build_route("teams/<int:team_id>/", people.manage_team, "organise_team"),
    build_route("lay/", people.manage_lay_cohort, "lay_cohort"),
    build_route("coding/", coding.show_progress, "coding"),
    build_route("coding/<int:entry_id>/", coding.settle_entry, "settle"),
]
tournament_patterns = [
    build_route("join/", teams.join_tournament, "join"),
    build_route("join/<slug:token>/", teams.join_tournament, "join_by_link"),
    build_route("join/<slug:code>/<slug:token>/", teams.join_team, "join_team"),
    build_route("team/", teams.edit_current_team, "team"),
    build_route("coding/", coding.redirect_to_next_entry, "code_next"),
    build_route("coding/<int:entry_id>/", coding.code_entry, "code"),
    path("organise/", include(organiser_patterns)),
]
urlpatterns = [
    build_route("new/", tournaments.create_tournament, "new_tournament"),
    path("t/<slug:slug>/", include(tournament_patterns)),
    path("", include("forescore.site.forecast_urls")),
    path("", include("forescore.site.server_urls")),
]
