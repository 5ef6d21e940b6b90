"""Page latency on a site with 10,000 forecasters and a million forecast rows, and on one a hundredth of that size.

Seeding the large site takes a minute or two.
"""

import sys

from site_harness.server import TOURNAMENT_PATH, create_temporary_site
from site_harness.traffic import compute_percentile_ms, open_connection, print_table, send_request

TEAM_COUNT = min(int(sys.argv[1]), 100_000) if len(sys.argv) > 1 else 10_000
QUESTION_COUNT, REQUEST_COUNT = 10, 100
PAGES = {
    "Forecast page": f"{TOURNAMENT_PATH}forecast/{QUESTION_COUNT + 1}/",
    "Feedback page": f"{TOURNAMENT_PATH}rounds/1/feedback/",
    "Leaderboard": f"{TOURNAMENT_PATH}leaderboard/",
}


def measure_pages(team_count):
    with create_temporary_site() as site:
        site.seed_tournament(team_count, QUESTION_COUNT, account_count=1)
        query_counts = site.run_action("count_queries", site.session, *PAGES.values())
        site.start_server()
        headers = {"Cookie": f"sessionid={site.session}"}
        for (name, path), query_count in zip(PAGES.items(), query_counts, strict=True):
            with open_connection(site) as connection:
                responses = [send_request(connection, "GET", path, headers=headers) for _ in range(REQUEST_COUNT)]
            assert all(status == 200 for status, _, _ in responses), name
            latencies = [latency for _, _, latency in responses]
            yield {
                "Page": name,
                "Forecasters": f"{team_count:,}",
                "Queries": query_count,
                "Median (ms)": compute_percentile_ms(latencies, 0.5),
                "95th percentile (ms)": compute_percentile_ms(latencies),
            }


print_table(sorted([*measure_pages(TEAM_COUNT // 100), *measure_pages(TEAM_COUNT)], key=lambda row: row["Page"]))
