"""Routes for submitting forecasts."""

from django.urls import include, path

from forescore.site.views import answer_sheets, forecasts, overview, workbooks

tournament_patterns = [
    path("", overview.show_overview, name="tournament"),
    path("forecast/<int:task>/", forecasts.edit_forecast, name="forecast"),
    path("rounds/<int:round>/forecast/", answer_sheets.edit_answers, name="answer_sheet"),
    path("rounds/<int:round>/answers/", answer_sheets.show_answers, name="answers"),
    path("rounds/<int:round>/history.csv", overview.download_history, name="history"),
    path("rounds/<int:round>/history/<int:task>.csv", overview.download_history, name="task_history"),
    path("rounds/<int:round>/workbook/", workbooks.upload_workbook, name="workbook"),
    path("rounds/<int:round>/workbook.xlsx", workbooks.download_workbook, name="workbook_file"),
]
urlpatterns = [path("t/<slug:slug>/", include(tournament_patterns))]
