import pytest

from forescore.site.services import coding
from tests.site.factories import create_client, create_user
from tests.site.organise.helpers import get_page, submit_form


@pytest.fixture
def coders(site):
    site.post_action("ready", "new_item", "entries")
    site.post_action("ready", "new_item", "codes")
    site.post_action("save", "rules", min_share=25, vintage="latest", flagged="on")
    site.open_round("mood")
    for n in range(4):
        site.submit_forecast(site.create_team(f"Secret name {n}"), "mood", n, n, n, rationale=f"Reason {n}")
    site.submit_forecast(site.create_team(), "mood", 9, 9, 9)
    clients = [create_client(create_user()), create_client(create_user())]
    for client in clients:
        client.post(site.post_action("invite", "coding").context["link"])
    return clients


def code_entries(site, client, complexities, flagged=None):
    for _ in complexities:
        page = client.get(site.get_url("code_next"), follow=True)
        assert "Secret name" not in page.text and "checked" not in page.text
        n = int(page.context["texts"][0][1].removeprefix("Reason "))
        codes = {
            "coded_method": "data",
            "complexity": complexities[n],
            "flagged": "yes" if n == flagged else "no",
        }
        client.post(page.redirect_chain[-1][0], codes)
    assert "Nothing is waiting" in client.get(site.get_url("code_next")).text


def test_coding_is_blind_and_final_codes_become_attributes(site, coders):
    assert "Nothing is waiting" in coders[0].get(site.get_url("code_next")).text
    site.close_round()
    code_entries(site, coders[0], "1133", flagged=0)
    assert "complexity" not in site.load_export().entries
    code_entries(site, coders[1], "1233", flagged=0)
    assert site.load_export().entries["complexity"].to_list() == [1, None, 3, 3]
    (entry,) = coding.compute_progress(site.tournament).disputed_ids
    assert "Reason 1" in site.organiser_client.get(site.get_url("settle", entry)).text
    site.post_action("", "settle", entry, coded_method="data", complexity="2", flagged="no")
    exported = site.load_export(pseudonymised=True)
    assert (
        sorted(exported.entries["complexity"]) == [1, 2, 3, 3]
        and not coding.compute_progress(site.tournament).disputed_ids
    )
    assert exported.screening["entries"].to_list() == [5, 4]

    # They agree on 3 of 4; chance would give 2/4 * 1/4 + 2/4 * 2/4. Squared distances: 1/4 against 28/16.
    row = next(row for row in coding.compute_agreement(site.tournament) if row["code"] == "complexity")
    assert row["plain"].kappa == pytest.approx((3 / 4 - 3 / 8) / (1 - 3 / 8))
    assert row["weighted"].kappa == pytest.approx(1 - (1 / 4) / (28 / 16))
    assert "0.60 (" in site.organiser_client.get(site.get_url("coding")).text


def test_codes_are_copied_to_carried_entries(site, coders):
    site.close_round()
    site.open_round("mood", carries_over=True)
    for client in coders:
        code_entries(site, client, "1233")
    site.close_round()
    site.open_round("mood", carries_over=True)
    site.close_round()
    assert site.load_export().entries["complexity"].drop_nulls().to_list() == [1, 2, 3, 3] * 3


def test_own_team_is_excluded_and_a_third_coder_is_requested(site, coders):
    site.close_round()
    assert "another coder" not in get_page(site, "coding").text
    member = site.tournament.teams.first().memberships.get().user
    site.tournament.coders.set([member, site.tournament.coders.first()])
    assert len(coding.get_queue(site.tournament, member)) == 3
    assert "1 rationale needs another coder" in get_page(site, "coding").text


def test_coding_follows_changes_to_the_codebook(site, coders):
    def get_agreement(key):
        return next(row["plain"] for row in coding.compute_agreement(site.tournament) if row["code"] == key)

    site.close_round()
    code_entries(site, coders[0], "1133")
    code_entries(site, coders[1], "1233")
    original = get_agreement("complexity")
    submit_form(get_page(site, "item", "codes", "complexity"), "save", options="simple\n2\n3")
    site.tournament.refresh_from_db()
    assert (get_agreement("complexity").n, get_agreement("complexity").kappa) == (4, original.kappa)
    assert site.load_export().entries["complexity"].to_list() == ["simple", None, "3", "3"]

    site.post_action("save", "new_item", "codes", label="Cites a source?", key="cites", kind="yes-no")
    assert get_agreement("cites") is None and "8 codings are back" in get_page(site, "coding").text
    for client in coders:
        for _ in range(4):
            page = client.get(site.get_url("code_next"), follow=True)
            assert "The codebook has changed" in page.text
            submit_form(page, "", cites="no")
    assert get_agreement("cites").n == 4 and get_agreement("complexity").kappa == original.kappa


def test_settled_code_can_be_changed(site, coders):
    site.close_round()
    code_entries(site, coders[0], "1133")
    code_entries(site, coders[1], "1233")
    (entry_id,) = coding.compute_progress(site.tournament).disputed_ids
    for level in (2, 1):
        progress = submit_form(get_page(site, "settle", entry_id), "", complexity=level)
        assert site.get_url("settle", entry_id) in progress.text
        assert site.load_export().entries["complexity"][1] == level
