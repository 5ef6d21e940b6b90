import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from forescore import import_collaborative, import_m4, score
from forescore.formats.collaborative import HASHES
from tests.factories import capture_input_error, get_column_by


@pytest.fixture
def base_url(shared):
    handler = partial(SimpleHTTPRequestHandler, directory=shared / "data")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/collaborative"
        server.shutdown()


def test_import_collaborative_keeps_all_entries(collaborative):
    entries = collaborative.with_attributes(collaborative.roll)
    counts = entries.group_by("round", "cohort", "update").len()
    assert set(counts.rows()) == {
        ("1", "scientist", None, 359), ("1", "lay", None, 1467),
        ("2", "scientist", "new", 204), ("2", "scientist", "updated", 163), ("2", "scientist", "carried over", 179),
    }  # fmt: skip
    assert dict(collaborative.forecasters["cohort"].value_counts().rows()) == {"scientist": 120, "lay": 802}
    assert get_column_by(collaborative.questions, "title", "question")["lifesat"] == "Life satisfaction"


def test_import_collaborative_downloads_and_verifies_files(shared, collaborative, base_url):
    hashes = {name: hashlib.sha256((shared / "data/collaborative" / name).read_bytes()).hexdigest() for name in HASHES}
    assert import_collaborative(address=base_url, hashes=hashes) == collaborative
    altered = hashes | {"historical_data.csv": "0" * 64}
    assert "not the published file" in str(capture_input_error(import_collaborative, address=base_url, hashes=altered))
    assert "Cannot download" in str(capture_input_error(import_collaborative, address=f"{base_url}/gone"))


def test_importers_reject_unrelated_directory(tmp_path):
    assert "dat_for_analyses.csv" in str(capture_input_error(import_collaborative, tmp_path))
    assert "not a directory of M4 files" in str(capture_input_error(import_m4, tmp_path))


def test_import_m4_accepts_ragged_rows(tmp_path):
    (tmp_path / "Yearly-train.csv").write_text("V1,V2,V3,V4\nY1,1,3,5\nY2,10,20,\n")
    (tmp_path / "Yearly-test.csv").write_text("V1,V2\nY1,7\nY2,30\n")
    (tmp_path / "submission-005.csv").write_text("id,F1,F2,\nY2, 35 ,NA,\nY1,8,NA,\nH1,1,2,\n")
    tournament = import_m4(tmp_path)
    assert score(tournament).select("forecaster", "question", "mase").rows() == [
        ("005", "Y1", 0.5),
        ("005", "Y2", 0.5),
    ]
    assert "2 submitted values are for series without" in tournament.notes[0]
