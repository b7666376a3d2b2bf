"""Taking the key to the workers that hold a ticket. This never takes the lock, and may be killed anywhere."""

import hmac
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from slurm_tpu.core.batches import batched
from slurm_tpu.core.cloud import CloudSlice, Ref
from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.text import count
from slurm_tpu.gcp.backend import Worker
from slurm_tpu.planner.snapshot import hosts_by_slice
from slurm_tpu.planner.tickets import Claim, Ticket, Verdict, judge, review
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.keys import channel
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.reconciler.keys.issuing import store
from slurm_tpu.reconciler.keys.source import key_to_deliver
from slurm_tpu.slurm.probe import Endpoint
from slurm_tpu.worker.handover import ATTRIBUTE, digest

log = logging.getLogger(__name__)

_OPEN_AT_ONCE = 256
_THREADS = 32
_NOT_OURS = "it has no ticket for this VM, which an earlier request created"


class _Owed(NamedTuple):
    ticket: Ticket
    position: int
    endpoint: Endpoint


class Delivery:
    """One attempt for all tickets. `warn` gets what may well be the same at the next attempt."""

    def __init__(self, cluster: Cluster, folder: KeyFolder, warn: Callable[[str], None]) -> None:
        self._cluster, self._folder, self._warn = cluster, folder, warn

    def deliver(self, tickets: Sequence[Ticket]) -> set[SliceId]:
        """Returns the slices at which something listens that was not given the key."""
        owed = [_Owed(ticket, *it) for ticket in tickets for it in ticket.endpoints.items()]
        answering = set(self._cluster.probe({it.endpoint for it in owed}))
        listening = [it for it in owed if it.endpoint in answering]
        served = []
        for batch in batched(listening, _OPEN_AT_ONCE):
            with ExitStack() as stack:
                served += self._serve(batch, stack)
        return {it.ticket.slice for it in set(listening).difference(served)}

    def look_for_new_vms(self, tickets: Sequence[Ticket]) -> None:
        """The review that a reconcile would make, for when none does."""
        locations = sorted({it.location for it in tickets if not it.addresses})
        self._review(tickets, self._ours(self._cluster.cloud.list(locations).slices))

    def _serve(self, listening: Sequence[_Owed], stack: ExitStack) -> list[_Owed]:
        calls = self._call(listening, stack)
        # Both are read while the connections are open, so no address can change hands unnoticed.
        cluster, refs = self._cluster, {self._ref(it.ticket) for it in calls}
        got = cluster.cloud.get(sorted(refs), queues=False).values()
        found = self._ours([it for it in got if isinstance(it, CloudSlice)])
        valid = self._review(list({it.ticket for it in listening}), found)
        due = [
            it
            for it in calls
            if it.ticket in valid and self._ref(it.ticket) in found
            if valid[it.ticket].endpoints.get(it.position) == it.endpoint
        ]
        workers = [Worker(found[self._ref(it.ticket)], it.position) for it in due]
        verdicts = {}
        for it, attribute in zip(due, cluster.cloud.guest_attribute(workers, ATTRIBUTE), strict=True):
            hello = calls[it].hello
            verdict = judge(Claim(digest(hello.token), bool(hello.published)), attribute)
            if verdict is Verdict.NOT_YET:
                self._warn(f"{it.ticket.slice}: the key is kept from {it.endpoint[0]}: {verdict.value}")
            else:
                verdicts[it] = verdict
        return self._hand_over(verdicts, calls) if verdicts else []

    def _call(self, listening: Sequence[_Owed], stack: ExitStack) -> dict[_Owed, channel.Call]:
        """The calls of those that know their ticket's nonce."""
        call = partial(channel.call, channel.tls_context(self._folder))
        with ThreadPoolExecutor(_THREADS) as threads:
            answers = list(threads.map(call, (it.endpoint for it in listening)))
        calls = {}
        for it, answer in zip(listening, answers, strict=True):
            if answer is None:
                continue
            stack.enter_context(answer.connection)
            if hmac.compare_digest(answer.hello.nonce, it.ticket.nonce):
                calls[it] = answer
            else:
                self._warn(f"{it.ticket.slice}: the key is kept from {it.endpoint[0]}: it is not the new VM")
                answer.refuse(_NOT_OURS)
        return calls

    def _review(self, tickets: Sequence[Ticket], found: Mapping[Ref, CloudSlice]) -> dict[Ticket, Ticket]:
        """Those that still hold, each as it now stands."""
        cluster, fleet = self._cluster, self._cluster.fleet
        hosts, valid = hosts_by_slice(cluster.hosts(), fleet, [it.slice for it in tickets]), {}
        for asked in tickets:
            # Read again, and after Slurm: a host that is up has had its part spent by then.
            for ticket in (it for it in self._folder.tickets(asked.slice) if it.nonce == asked.nonce):
                pool, its_hosts = fleet.pools.get(ticket.slice.pool), hosts.get(ticket.slice, ())
                after = review(ticket, pool, its_hosts, found.get(self._ref(ticket)), cluster.clock.time())
                store(self._folder, ticket, after)
                if after:
                    valid[asked] = after
        return valid

    def _hand_over(
        self, verdicts: Mapping[_Owed, Verdict], calls: Mapping[_Owed, channel.Call]
    ) -> list[_Owed]:
        try:
            key = key_to_deliver(self._cluster.config.worker.key, self._cluster.site, self._folder)
        except Error as error:
            for it in verdicts:
                self._warn(f"{it.ticket.slice}: the key cannot be delivered: {error}")
                calls[it].refuse(str(error))
            return []
        served: dict[tuple[SliceId, Verdict], list[_Owed]] = {}
        for it, verdict in verdicts.items():
            try:
                if self._folder.spend(it.ticket, it.position):
                    calls[it].send(key)
                    served.setdefault((it.ticket.slice, verdict), []).append(it)
            except OSError as error:
                self._warn(f"{it.ticket.slice}: the key did not reach {it.endpoint[0]}: {error}")
        for (slice_id, verdict), group in served.items():
            workers, addresses = count(len(group), "worker"), ", ".join(it.endpoint[0] for it in group)
            log.info("%s: delivered the key to %s (%s): %s", slice_id, workers, verdict.value, addresses)
        return [it for group in served.values() for it in group]

    def _ref(self, ticket: Ticket) -> Ref:
        return Ref(ticket.location, ticket.slice.cloud_name(self._cluster.fleet.cluster))

    def _ours(self, slices: Sequence[CloudSlice]) -> dict[Ref, CloudSlice]:
        return {it.ref: it for it in slices if self._cluster.fleet.owned(it)}
