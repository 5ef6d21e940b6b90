"""Any single change to an export is caught, by whoever makes it."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forescore.record.verification import verify
from tests.record.factories import simulate_round

TABLES = ["forecasts.csv", "observations.csv", "questions.csv", "forecasters.csv", "entries.csv"]
FILES = [*TABLES, "tournament.toml", "record.jsonl", "seal.json"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site, _ = simulate_round()
    site.foreign = simulate_round(site.key)[0].format_lines()
    site.directory = site.write_export(tmp_path_factory.mktemp("honest") / "export")
    assert sorted(file.name for file in site.directory.iterdir()) == sorted(FILES)
    assert verify(site.directory).ok
    return site


@contextmanager
def copy_export(site):
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield Path(shutil.copytree(site.directory, Path(temporary_directory) / "export"))


def mutate_sequence(data, items, new):
    """The items with one replaced, added or deleted."""
    index = data.draw(st.integers(0, len(items) - 1))
    operation = data.draw(st.sampled_from(["edit", "add", "delete"]))
    inserted = (
        [] if operation == "delete" else [data.draw(new.filter(lambda n: operation == "add" or n != items[index]))]
    )
    return [*items[:index], *inserted, *items[index + (operation != "add") :]]


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=8)
@given(data=st.data())
def test_verify_detects_changed_byte(site, name, data):
    with copy_export(site) as directory:
        content = (directory / name).read_bytes()
        (directory / name).write_bytes(bytes(mutate_sequence(data, list(content), st.integers(0, 255))))
        assert name in {discrepancy.where for discrepancy in verify(directory).discrepancies}


@pytest.mark.parametrize("name", FILES)
def test_verify_detects_renamed_file(site, name):
    with copy_export(site) as directory:
        (directory / name).rename(directory / f"old-{name}")
        assert ("dropped", name) in {
            (discrepancy.change, discrepancy.where) for discrepancy in verify(directory).discrepancies
        }


@given(data=st.data())
def test_verify_detects_changed_row_after_resealing(site, data):
    name = data.draw(st.sampled_from(["forecasts.csv", "observations.csv", "forecasters.csv"]))
    with copy_export(site) as directory:
        header, *rows = (directory / name).read_text().splitlines()
        other = st.builds(lambda row, digit: f"{row}{digit}", st.sampled_from(rows), st.integers(1, 9))
        changed = mutate_sequence(data, rows, other.filter(lambda row: "0.30000" not in row))
        (directory / name).write_text("\n".join([header, *changed]))
        site.write_seal(directory, site.format_lines())
        assert not verify(directory).ok


@given(data=st.data())
def test_verify_detects_changed_entry_after_resealing(site, data):
    lines = site.format_lines()
    with copy_export(site) as directory:
        site.write_seal(directory, mutate_sequence(data, lines, st.sampled_from(lines + site.foreign)))
        assert "record.jsonl" in {discrepancy.where for discrepancy in verify(directory).discrepancies}


@given(data=st.data())
def test_verify_detects_changed_character_after_resealing(site, data):
    lines = site.format_lines()
    line = data.draw(st.integers(0, len(lines) - 1))
    before = lines[line]
    lines[line] = "".join(mutate_sequence(data, before, st.sampled_from('19az"{:')))
    with copy_export(site) as directory:
        site.write_seal(directory, lines)
        assert not verify(directory).ok or json.loads(lines[line]) == json.loads(before)


@given(data=st.data())
def test_verify_detects_reordering_after_resealing(site, data):
    lines = site.format_lines()
    with copy_export(site) as directory:
        site.write_seal(directory, data.draw(st.permutations(lines).filter(lambda order: order != lines)))
        assert {discrepancy.change for discrepancy in verify(directory).discrepancies} == {"reordered"}
