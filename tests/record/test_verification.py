import hashlib
import json
import shutil
from datetime import timedelta
from zipfile import ZipFile

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given
from hypothesis import strategies as st

import forescore
from forescore.errors import InputError
from forescore.record import chain
from forescore.record.signing import SigningKey, format_canonical_json
from forescore.record.verification import read_registered_plan, verify
from tests.record.factories import CLOSE, HISTORY, OUTCOMES, RULES, START, InMemorySite, save_documents, simulate_round


@pytest.fixture
def site(tmp_path):
    site, documents = simulate_round()
    site.files = dict(zip(documents, save_documents(tmp_path, documents), strict=True))
    site.directory = site.write_export(tmp_path / "export")
    return site


def list_discrepancies(*files, **options):
    return [str(discrepancy) for discrepancy in verify(*files, **options).discrepancies]


def test_verify_accepts_export_with_receipt_and_registrations(site, cli):
    result = cli("verify", site.directory, *site.files.values(), "--key", site.key.public)
    assert (result.code, result.out.splitlines()[0]) == (0, "Verified.")
    assert "(4 forecast versions)" in result.out
    assert result.out.count("The record holds it") == 3


def test_verify_accepts_flat_and_nested_zip(site, tmp_path):
    (site.directory / ".DS_Store").write_text("litter")
    assert list_discrepancies(shutil.make_archive(tmp_path / "flat", "zip", site.directory)) == []
    nested = shutil.make_archive(tmp_path / "nested", "zip", tmp_path, "export")
    assert list_discrepancies(nested) == []
    with ZipFile(nested, "a") as archive:
        archive.writestr("export/more/forecasts.csv", "")
    assert list_discrepancies(nested) == ["Added: export/more/forecasts.csv: The site did not write this file."]


def test_pseudonymised_export_verifies_without_names_or_free_text(site, tmp_path):
    directory = site.write_export(tmp_path / "pseudonymised", pseudonymised=True)
    assert list_discrepancies(directory, *site.files.values()) == []
    content = "".join(file.read_text() for file in directory.iterdir())
    assert "F-A" in content
    assert not any(secret in content for secret in ("Team 01", "quipe", "Clouds"))


def test_hashes_and_signatures_match_documented_format(site):
    def encode_json(value):
        return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()

    receipt = json.loads(site.files["receipt"].read_text())
    entry = receipt["entries"][0]
    header = {name: entry[name] for name in ("seq", "at", "kind", "previous", "commitments")}
    assert hashlib.sha256(encode_json(header)).hexdigest() == entry["hash"] == receipt["head"]
    assert hashlib.sha256(encode_json(entry["parts"]["data"])).hexdigest() == entry["commitments"]["data"]
    signature = bytes.fromhex(receipt.pop("signature"))
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(site.key.public)).verify(signature, encode_json(receipt))


def test_encode_entry_salts_each_commitment():
    encoded_entries = [chain.encode_entry(1, "", "", "forecast", {"data": {"probability": 0.5}}) for _ in range(2)]
    assert json.loads(encoded_entries[0][1])["commitments"] != json.loads(encoded_entries[1][1])["commitments"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("forecasts.csv", "6.5", "7.5", "value is '7.5', and the record has '6.5'"),
        ("entries.csv", "Clouds", "Radar", "rationale is 'Radar', and the record has 'Clouds'"),
        ("observations.csv", "yes", "no", "Changed: observations: question 'rain': value is 'no'"),
        ("forecasters.csv", "Team 01,team", "Team 01,lay", "forecaster 'Team 01': cohort is 'lay'"),
        (
            "forecasters.csv",
            "Team 01,team",
            "Team 01,team\nTeam 03,lay",
            "Added: forecasters: forecaster 'Team 03'",
        ),
        ("tournament.toml", '"cohort"', '"confidence"', "analysis.compare is ['confidence']"),
        ("forecasts.csv", "0.75", "75", "Changed: forecasts.csv: row 7, column probability"),
    ],
)
def test_verify_names_changed_cell(site, cli, file, old, new, message):
    path = site.directory / file
    path.write_text(path.read_text().replace(old, new))
    result = cli("verify", site.directory)
    assert result.code == 1
    assert message in result.out


def test_verify_detects_forecast_dropped_by_key_holder(site, tmp_path):
    del site.forecasts[-2]
    (message,) = list_discrepancies(site.write_export(tmp_path / "forged"))
    assert message.startswith("Dropped: forecasts: round '1', question 'rain', forecaster 'Team 01', made_at")
    assert message.endswith("probability '0.25'")


def test_verify_detects_rewritten_record_with_earlier_documents(site, tmp_path):
    forged = simulate_round(site.key, second_value=8.0)[0].write_export(tmp_path / "forged")
    assert list_discrepancies(forged) == []
    assert "(forecast of 'F-B' on 'mood' in round 1)" in list_discrepancies(forged, site.files["receipt"])[1]
    assert "is not the record that" in list_discrepancies(forged, site.files["close"])[0]


def test_verify_detects_entry_backdated_before_registered_close(tmp_path):
    site = InMemorySite()
    site.change_setup()
    site.add_forecaster("F-A", "Team 01")
    site.now = CLOSE
    (close,) = save_documents(tmp_path, {"close": site.build_registration("close")})
    site.now = CLOSE - timedelta(hours=1)
    site.add_forecast("F-A", "rain", [{"probability": 1.0}])
    site.now = CLOSE
    *_, message = list_discrepancies(site.write_export(tmp_path / "export"), close)
    assert "is dated before this file, which does not cover it" in message


def test_verify_reports_late_forecast(site, tmp_path):
    site.add_forecast("F-B", "rain", [{"probability": 1.0}])
    (message,) = list_discrepancies(site.write_export(tmp_path / "late"))
    assert message.startswith("Late: record.jsonl: Entry 14 (forecast of 'F-B' on 'rain' in round 1)")


def test_verify_rejects_late_forecast_marked_imported(site, tmp_path):
    site.forecasts.append(site.forecasts[-1] | {"key": "F-B", "made_at": START})
    imported = {"rows": [{"probability": 0.75}], "imported": {"made_at": chain.format_instant(START)}}
    data = {"forecaster": "F-B", "answers": {}, "side": []} | imported
    site.append("forecast", task={"round": "1", "question": "rain"}, data=data, personal={"answers": {}})
    (message,) = list_discrepancies(site.write_export(tmp_path / "slipped"))
    assert "which is not when its round opened" in message


@pytest.mark.parametrize(("probability", "changes"), [(0.75, []), (0.25, ["late"])])
def test_verify_accepts_deferred_carry_over_only_of_active_forecast(site, tmp_path, probability, changes):
    update = {"id": "2", "closes": CLOSE + timedelta(days=1), "questions": {"rain": {}}}
    site.change_setup(rules=RULES | {"rounds": [*RULES["rounds"], update]})
    task, rows = {"round": "2", "question": "rain"}, [{"probability": probability}]
    site.forecasts.append(task | rows[0] | {"key": "F-A", "made_at": site.now})
    imported = {"made_at": chain.format_instant(site.now)}
    site.advance_clock()
    data = {"forecaster": "F-A", "rows": rows, "answers": {}, "side": [], "imported": imported}
    site.append("forecast", task=task, data=data, personal={"answers": {}})
    assert [item.change for item in verify(site.write_export(tmp_path / "update")).discrepancies] == changes


@given(st.dictionaries(st.text(), st.text() | st.floats(allow_nan=False) | st.integers()), st.sampled_from(chain.PARTS))
def test_spliced_entry_and_receipt_equal_canonical_json(value, part_name):
    line = chain.format_entry(*chain.encode_entry(3, "0" * 64, "now", "forecast", {"task": value, part_name: value}))
    entry = json.loads(line)
    assert line == format_canonical_json(entry)
    assert (chain.compute_entry_hash(entry), chain.find_mismatched_parts(entry)) == (entry["hash"], [])
    key = SigningKey.generate()
    assert json.loads(key.sign_as_text({"at": value}, entries=f"[{line}]")) == key.sign(
        {"at": value, "entries": [entry]}
    )


def test_verify_detects_round_reopened_after_registered_close(site, tmp_path):
    site.change_setup(rules=RULES | {"rounds": [{**RULES["rounds"][0], "closes": CLOSE + timedelta(days=1)}]})
    site.add_forecast("F-B", "rain", [{"probability": 1.0}])
    (message,) = list_discrepancies(site.write_export(tmp_path / "reopened"), site.files["close"])
    assert "came after the close that this file registers" in message


def test_verify_notes_deadline_moved_after_expiry(site, tmp_path):
    later = {**RULES["rounds"][0], "closes": CLOSE + timedelta(days=1)}
    site.change_setup(rules=RULES | {"rounds": [later]})
    verdict = verify(site.write_export(tmp_path / "moved"))
    assert verdict.ok
    assert "2 questions in round 1 was moved after it had passed" in str(verdict)


@pytest.mark.parametrize(("now", "count"), [(CLOSE - timedelta(microseconds=1), 0), (CLOSE, 1)])
def test_verify_allows_withheld_forecast_until_close(tmp_path, now, count):
    site = InMemorySite()
    site.change_setup()
    site.add_forecaster("F-A", "Team 01")
    site.add_forecast("F-A", "rain", [{"probability": 0.375}])
    site.forecasts, site.entries, site.now = [], {}, now
    lines = site.format_lines(lambda entry: ("task",) if "task" in entry.parts else chain.PARTS)
    verdict = verify(site.write_export(tmp_path / "export", lines=lines))
    assert [discrepancy.change for discrepancy in verdict.discrepancies] == ["withheld"] * count


def test_verify_requires_erasure_for_missing_personal_part(site, tmp_path):
    lines = lambda: site.format_lines(lambda entry: ("task", "data") if "F-B" in entry.parts["data"] else chain.PARTS)  # noqa: E731
    site.forecasters[1]["forecaster"] = "F-B"
    del site.entries["F-B", "mood"]["rationale"]
    assert "no erasure is recorded" in list_discrepancies(site.write_export(tmp_path / "hidden", lines=lines()))[0]
    site.append("erasure", data={"forecaster": "F-B"})
    assert list_discrepancies(site.write_export(tmp_path / "erased", lines=lines()), site.files["receipt"]) == []


def test_verify_checks_receipt_against_public_record(site, tmp_path):
    record, lines = tmp_path / "public.jsonl", site.format_lines(lambda entry: ())
    record.write_text("\n".join(lines))
    assert list_discrepancies(record, site.files["receipt"]) == []
    record.write_text("\n".join(lines[:7]))
    assert "Entries 8 to 9 are missing" in list_discrepancies(record, site.files["receipt"])[0]


def test_verify_rejects_documents_of_other_site_or_tournament(site, tmp_path):
    (foreign,) = save_documents(tmp_path, {"foreign": simulate_round()[1]["receipt"]})
    assert "not that of seal.json" in list_discrepancies(site.directory, foreign)[0]
    assert "not the key given" in list_discrepancies(foreign, key=site.key.public)[0]
    site.record = "1" * 32
    (other,) = save_documents(tmp_path, {"other": site.build_registration("close")})
    assert "another tournament" in list_discrepancies(site.directory, other)[0]


def test_verify_rejects_edited_receipt_and_accepts_resaved_one(site):
    path = site.files["receipt"]
    path.write_text(json.dumps(json.loads(path.read_text()), ensure_ascii=False), encoding="utf-8-sig")
    assert list_discrepancies(path) == []
    path.write_bytes(path.read_bytes().replace(b"6.5", b"8.0"))
    assert list_discrepancies(path) == [f"Changed: {path}: It is not what the site signed."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"question,value", "no receipt"),
        (b"[" * 100_000, "no receipt"),
        (b"\xff\xfe\x00", "no receipt"),
        (b'{"format": 1, "type": "receipt"}', "damaged"),
        (b'{"format": 2}', "Upgrade"),
    ],
    ids=range(5),
)
def test_verify_command_rejects_non_document(tmp_path, cli, content, message):
    (tmp_path / "file.json").write_bytes(content)
    result = cli("verify", tmp_path / "file.json")
    assert result.code == 2
    assert message in result.err


def test_verify_rejects_directory_without_record(site, tmp_path):
    directory = forescore.save(site.build_tournament(), tmp_path / "plain")
    with pytest.raises(InputError, match="no sealed record"):
        verify(directory)
    assert read_registered_plan(directory) is None


def test_registered_plan_is_last_before_first_outcome(site, tmp_path):
    site.change_setup(rules=RULES | {"analysis": {"compare": ["cohort", "confidence"]}})
    directory = site.write_export(tmp_path / "later")
    plan = read_registered_plan(directory)
    assert plan.plan == {"compare": ["cohort"]}
    assert "Rules changed after the first outcome, at 2030-01-11 00:00 UTC: analysis." in verify(directory).notes
    assert START < plan.planned_at < CLOSE
    (directory / "notes.txt").touch()
    assert read_registered_plan(directory) is None


def test_registered_plan_is_empty_when_recorded_with_outcomes(tmp_path):
    site = InMemorySite()
    site.change_setup(observations=HISTORY + OUTCOMES)
    plan = read_registered_plan(site.write_export(tmp_path / "export"))
    assert (plan.plan, plan.planned_at) == ({}, None)


@pytest.mark.parametrize(("kind", "is_accepted"), [("forecaster", True), ("forecast", False)])
def test_verify_accepts_redacted_personal_part_only_of_redactable_entry(site, tmp_path, kind, is_accepted):
    entries = [json.loads(line) for line in site.format_lines()]
    next(entry for entry in entries if entry["kind"] == kind)["parts"]["personal"]["salt"] = ""
    verdict = verify(site.write_export(tmp_path / "redacted", lines=list(map(json.dumps, entries))))
    assert verdict.ok == is_accepted == any("were redacted" in note for note in verdict.notes)
