from orchestrator.services import scores
from tests.pages.test_contents import visitor


def test_the_report_page_follows_a_score_as_it_changes(site):
    site.submit("--name", "a")
    site.work_off()
    get, seen = visitor(site.lab), []

    def aurocs():
        return get("/runs/a?tuned=false").partition('id="aurocs"')[2].partition("</table>")[0]

    seen.append(aurocs())
    for value in ("correct::int", "-correct::int"):
        query = f"SELECT instance_id, prompt_id, {value} AS value FROM results"
        scores.add_query(site.database, "a", "peek", query, replace=True)
        seen.append(aurocs())
    scores.delete(site.database, "a", "peek")
    assert len(set(seen)) == 3 and "peek" in seen[1] and aurocs() == seen[0]
