"""A worker's rate, and so the time left."""

from workers.rate import Rate


def test_a_batchs_first_result_gives_no_rate():
    rate = Rate(start=100)
    assert rate.after(1, now=280) == 0
    assert rate.after(19, now=300) == 20 / 200


def test_a_slow_worker_has_a_rate_after_five_minutes():
    rate = Rate(start=0)
    assert rate.after(3, now=200) == 0
    assert rate.after(0, now=300) == 3 / 300


def test_the_rate_forgets_what_is_older_than_five_minutes():
    rate = Rate(start=0)
    assert rate.after(500, now=10) == 50
    assert rate.after(30, now=400) == 30 / 300
