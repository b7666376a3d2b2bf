"""The create-rate limiter that all processes share through the state database."""

from __future__ import annotations

from dataclasses import dataclass, replace

from slurm_tpu.core.backoff import backoff

WINDOW = 60
"""Google counts creates by the minute."""
LARGEST_WAVE = 100
LONGEST_PAUSE = 16
FORGET_AFTER = 600
LONGEST_RETRY_AFTER = 120
"""A longer wait that a reply asks for is cut to this."""


@dataclass(frozen=True)
class RateLimit:
    """Creates go out in waves, and a throttled wave is the last of its reconcile.

    A 429 teaches that the limit is what was accepted in the past minute. That may be wrong, as others
    share the quota, so after a pause one create probes beyond it, and each accepted wave doubles the next.
    """

    accepted: tuple[tuple[float, int], ...] = ()
    """The time and size of each recent wave."""
    learned: int | None = None
    throttled_at: float = 0
    strikes: int = 0
    not_before: float = 0

    def allowance(self, now: float, configured: int | None) -> int:
        """How many creates may be sent now."""
        if now < self._paused_until:
            return 0
        recent = sum(size for _, size in self._recent(now))
        limits = [LARGEST_WAVE]
        if configured is not None:
            limits.append(max(configured - recent, 0))
        if self.learned is not None and now < self.throttled_at + FORGET_AFTER:
            limits.append(max(self.learned - recent, recent - self.learned + 1))
        return min(limits)

    def opens_at(self, now: float, configured: int | None) -> float:
        if self.allowance(now, configured):
            return now
        return self._paused_until if now < self._paused_until else self._frees_at(now)

    def after(self, now: float, accepted: int, throttled: int, retry_after: float | None) -> RateLimit:
        waves = self._recent(now) + (((now, accepted),) if accepted else ())
        if not throttled:
            return replace(self, accepted=waves, strikes=0)
        counted = replace(self, accepted=waves, learned=sum(size for _, size in waves), throttled_at=now)
        pause = backoff(self.strikes + 1, 2, LONGEST_PAUSE)
        not_before = now + retry_after if retry_after else min(now + pause, counted._frees_at(now))
        return replace(counted, strikes=self.strikes + 1, not_before=not_before)

    @property
    def _paused_until(self) -> float:
        return min(self.not_before, self.throttled_at + LONGEST_RETRY_AFTER)

    def _recent(self, now: float) -> tuple[tuple[float, int], ...]:
        return tuple(wave for wave in self.accepted if now < wave[0] + WINDOW)

    def _frees_at(self, now: float) -> float:
        return min((time for time, _ in self._recent(now)), default=now) + WINDOW
