from slurm_tpu.core.rate_limit import FORGET_AFTER, RateLimit


def test_a_wave_is_never_larger_than_a_batch():
    assert RateLimit().allowance(0, None) == 100


def test_a_configured_limit_counts_the_past_minute():
    rate_limit = RateLimit().after(0, 6, 0, None).after(30, 4, 0, None)
    assert [rate_limit.allowance(now, 10) for now in (31, 60, 90)] == [0, 6, 10]
    assert rate_limit.opens_at(31, 10) == 60


def test_a_429_teaches_the_limit_and_one_create_probes_beyond_it():
    rate_limit = RateLimit().after(0, 90, 10, None)
    assert [rate_limit.allowance(now, None) for now in (1, 2, 60)] == [0, 1, 90]


def test_a_limit_that_was_learned_too_low_is_outgrown_within_a_few_waves():
    rate_limit, waves = RateLimit().after(0, 1, 1, None), []
    for _ in range(5):
        waves.append(rate_limit.allowance(5, None))
        rate_limit = rate_limit.after(5, waves[-1], 0, None)
    assert waves == [1, 2, 4, 8, 16]


def test_probes_that_are_throttled_grow_rarer_but_never_outlast_the_minute():
    rate_limit, times = RateLimit().after(0, 90, 10, None), []
    while (now := rate_limit.not_before) < 60:
        times.append(now)
        rate_limit = rate_limit.after(now, 0, 1, None)
    assert (times, now) == ([2, 6, 14, 30, 46], 60)


def test_retry_after_is_obeyed():
    assert RateLimit().after(0, 0, 5, 90).opens_at(1, None) == 90


def test_a_learned_limit_is_forgotten():
    assert RateLimit().after(0, 3, 1, None).allowance(FORGET_AFTER, None) == 100
