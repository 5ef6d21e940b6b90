"""Routes for the API and the record's views."""

from django.urls import path

from forescore.site.api import forecasts, questions, views
from forescore.site.api.application import api

api.add_router("", questions.router)
api.add_router("", forecasts.router)

urlpatterns = [
    path("health", views.check_health, name="health"),
    path("api/v1/", api.urls),
    path("account/tokens/", views.manage_tokens, name="tokens"),
    path("account/tokens/<int:token>/revoke/", views.revoke_token, name="revoke_token"),
    path("t/<slug:slug>/record/", views.show_record, name="record"),
    path("t/<slug:slug>/record/record.jsonl", views.download_public_record, name="public_record"),
    path("t/<slug:slug>/record/<int:round>/<slug:moment>.json", views.download_registration, name="registration"),
    path("t/<slug:slug>/receipts/<int:seq>.json", views.download_receipt, name="receipt"),
]
