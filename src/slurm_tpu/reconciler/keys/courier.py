"""When the key is delivered, and by which process: a child of each resume hook, or `sync`."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner.tickets import Ticket
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.keys.delivery import Delivery
from slurm_tpu.reconciler.keys.folder import KeyFolder, key_folder
from slurm_tpu.reconciler.keys.issuing import REVIEWED

log = logging.getLogger(__name__)

PAUSE = 0.5
AFTER_A_MISS = 7
"""A VM's guest attributes may be read ten times a minute."""
REVIEW_EVERY = 20
LONGEST_TURN = 60
_CLAIMED, _TRIED = "claimed", "tried"


class Courier:
    """Any number may run. They take turns, and each turn serves every ticket."""

    def __init__(self, current: Current) -> None:
        self._current = current
        self._missed_at: dict[SliceId, float] = {}
        self._warned: set[str] = set()

    def run_forever(self) -> NoReturn:
        while True:
            self.take_turn()
            self._current().clock.sleep(PAUSE)

    def run_for_hook(self, hook_is_running: Callable[[], bool]) -> None:
        """A hook ends before its slices have booted. One courier then stays until no ticket is left."""
        clock = self._current().clock
        while hook_is_running():
            self.take_turn()
            clock.sleep(PAUSE)
        # The outer loop finds a ticket whose own courier left just as this one was leaving.
        while _open_tickets(self._current()) and (folder := key_folder(self._current().config)):
            with folder.claimed("staying") as ours:
                if not ours:
                    return
                while _open_tickets(self._current()):
                    self.take_turn(reviewing=True)
                    clock.sleep(PAUSE)

    def take_turn(self, *, reviewing: bool = False) -> None:
        """With `reviewing`, it does not count on reconciles to keep the tickets up to date."""
        cluster = self._current()
        if not (folder := key_folder(cluster.config)) or not folder.has_tickets():
            self._warned.clear()
            return
        try:
            with folder.claimed("delivering") as ours:
                now = cluster.clock.time()
                if ours:
                    folder.note(_CLAIMED, now)
                # Turns only save work, so a courier that was stopped in its turn is passed over.
                free = ours or not folder.happened_within(_CLAIMED, LONGEST_TURN, now)
                if free and not folder.happened_within(_TRIED, PAUSE / 2, now):
                    self._deliver(cluster, folder, reviewing)
        except (Error, OSError) as error:
            self._warn(f"the key's delivery is held up: {error}")
        except Exception as error:
            if repr(error) not in self._warned:
                log.exception("a bug in slurm-tpu; the key's delivery will be tried again")
            self._warned.add(repr(error))

    def _deliver(self, cluster: Cluster, folder: KeyFolder, reviewing: bool) -> None:
        delivery, now = Delivery(cluster, folder, self._warn), cluster.clock.time
        if reviewing and not folder.happened_within(REVIEWED, REVIEW_EVERY, now()):
            folder.note(REVIEWED, now())
            delivery.look_for_new_vms(_open_tickets(cluster))
        self._missed_at = {it: at for it, at in self._missed_at.items() if 0 <= now() - at < AFTER_A_MISS}
        tickets = [it for it in _open_tickets(cluster) if it.slice not in self._missed_at]
        missed = {it.slice for it in tickets}
        try:
            missed = delivery.deliver(tickets)
        finally:
            self._missed_at |= dict.fromkeys(missed, now())
            with suppress(OSError):
                folder.note(_TRIED, now())

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _open_tickets(cluster: Cluster) -> list[Ticket]:
    tickets = folder.tickets() if (folder := key_folder(cluster.config)) else ()
    return [it for it in tickets if it.unspent and cluster.clock.time() < it.expires_at]
