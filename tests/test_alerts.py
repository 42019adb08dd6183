"""The alert rules and the metrics that they read, as Prometheus's own tool sees them."""

import re
import shutil
import subprocess

import pytest

from orchestrator.dispatch.stalls import KINDS
from orchestrator.selector import metrics
from tests.harness import ROOT, HandWorker

RULES = ROOT / "deploy" / "prometheus" / "alerts.yml"


@pytest.fixture(scope="module")
def promtool():
    program = shutil.which("promtool")
    if program is None:
        pytest.skip("promtool is not installed")

    def check(*arguments, **options):
        ran = subprocess.run([program, *arguments], capture_output=True, **options)
        assert ran.returncode == 0, ran.stdout + ran.stderr

    return check


def test_every_rule_fires_when_it_should_and_not_before(promtool):
    cases = RULES.with_name("alerts.test.yml")
    promtool("check", "rules", RULES)
    promtool("test", "rules", cases)
    tested = re.findall(r"alertname: (\w+)\n +exp_alerts", cases.read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_the_rules_read_metrics_that_exist_and_cover_every_kind_of_problem(site, promtool):
    site.submit("--limit", 1)
    HandWorker(site)
    page, rules = metrics.render(site.lab), RULES.read_text()
    promtool("check", "metrics", input=page)
    assert set(re.findall(r"iapctl_\w+", rules)) <= set(re.findall(r"iapctl_\w+", page.decode()))
    assert set("|".join(re.findall(r'kind=~?"(.*?)"', rules)).split("|")) == set(KINDS)
