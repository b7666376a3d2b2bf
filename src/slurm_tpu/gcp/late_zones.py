"""Listing zones side by side, without letting one that does not answer hold up the rest."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, as_completed, wait

from slurm_tpu.core.cloud import Listing, Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp import threads

GRACE = 2.0
"""Once one zone has answered, the others get as long again as it took, and this many seconds more."""
LATE = Fault(Cause.UNKNOWN, "it did not answer as soon as the other zones")


class LateZones:
    """A late zone is unknown for now, and its listing runs on in the background.

    That listing will be too old to use, but it tells a slow zone from a dead one. If it succeeds, the next
    listing of the zone is waited for. Until it ends, no other is started.
    """

    def __init__(self) -> None:
        self._late: dict[Location, Future[Listing]] = {}

    def gather(
        self, listers: Mapping[Location, Callable[[], Listing]], optional: Collection[Location]
    ) -> list[Listing]:
        """A listing for each location. Only an `optional` one can be given up on."""
        earlier = {location: it for location, it in self._late.items() if location in optional}
        silent = {location for location, it in earlier.items() if not it.done()}
        slow = {location for location, it in earlier.items() if _has_answered(it)}
        asked = {location: threads.start(it) for location, it in listers.items() if location not in silent}
        _wait_for_the_prompt(asked.values())
        for location, listing in asked.items():
            if listing.done():
                self._late.pop(location, None)
            else:
                self._late[location] = listing
        wait([it for location, it in asked.items() if location in slow or location not in optional])
        answers = {location: it.result() for location, it in asked.items() if it.done()}
        return [answers.get(location, Listing(unreadable={location: LATE})) for location in listers]

    def turn_out_slow(self) -> bool:
        """Wait for the late listings to end. Whether any zone answered, so that it can be read next time."""
        wait(self._late.values())
        return any(map(_has_answered, self._late.values()))


def _wait_for_the_prompt(listings: Collection[Future[Listing]]) -> None:
    began = time.monotonic()
    if any(map(_has_answered, as_completed(listings))):
        wait(listings, timeout=time.monotonic() - began + GRACE)


def _has_answered(listing: Future[Listing]) -> bool:
    return listing.done() and not listing.exception() and not listing.result().unreadable
