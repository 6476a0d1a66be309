from agent.daemon.load import Load


def admissions(busy_share, asks_per_tick=1):
    """Over a minute, in which the work comes in bursts."""
    now, admitted = 0.0, []
    load = Load(2, 2.5, lambda: now)
    for tick in range(600):
        now = tick / 10
        load.add(busy_share * 2 * 0.5 * (tick % 5 == 0))
        admitted += [now for _ in range(asks_per_tick) if load.admit()]
    return admitted


def test_a_busy_pool_begins_no_re_examination_between_its_bursts():
    assert max(admissions(0.95)) < 5


def test_re_examinations_that_are_due_together_are_spread_out():
    admitted = admissions(0.3, asks_per_tick=200)
    assert 2 < admitted.count(0) < 20
    assert max(admitted) > 59
