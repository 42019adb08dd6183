"""The results page says what its exports give."""

import re

from benchmarks import confirmation
from tests.harness import ROOT

EXPORTS = ROOT / "docs/results"


def test_the_confirmations_tables_follow_from_the_exports(site, capfd):
    for folder in (*EXPORTS.glob("pilot-*"), *EXPORTS.glob("fresh-*")):
        site.iapctl("import", folder)
    page = (ROOT / "docs/learned-results.md").read_text(encoding="utf-8")
    shown = {re.sub(r"[\s|`]", "", line) for line in page.splitlines()}
    for size in ("1.7b", "360m"):
        names = [f"fresh-{size}-csqa", f"fresh-{size}-svamp"]
        confirmation.show(names, confirmation.confirm(names, ["pilot-csqa", "pilot-svamp"]))
        # The exports keep no single heads, among which the tuned strategies choose.
        rows = [row for row in capfd.readouterr().out.splitlines()[2:] if "tuned" not in row]
        assert len(rows) > 20 and {re.sub(r"\s", "", row) for row in rows} <= shown
