"""A reconcile's part: a ticket for each create, and the review of all. Nothing here talks to a worker."""

import json
import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace

from slurm_tpu.core.actions import Create
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.tickets import Ticket, review
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.keys import channel
from slurm_tpu.reconciler.keys.folder import KeyFolder, key_folder
from slurm_tpu.worker.handover import METADATA_KEY, Invitation

log = logging.getLogger(__name__)

REVIEWED = "reviewed"


def invite(cluster: Cluster, create: Create) -> dict[str, str]:
    """The metadata with which the new slice's workers ask for the key."""
    if not (folder := key_folder(cluster.config)):
        return {}
    try:
        certificate, ticket = channel.certificate(folder), _issue(cluster, folder, create)
    except OSError as error:
        # The create goes ahead, since its image may have a key of its own.
        log.error("%s: the key cannot be delivered to it: %s", create.slice, error)
        return {}
    timeout = cluster.fleet.pools[create.slice.pool].boot_timeout
    return {METADATA_KEY: json.dumps(Invitation(certificate, ticket.nonce, ticket.port, timeout)._asdict())}


def _issue(cluster: Cluster, folder: KeyFolder, create: Create) -> Ticket:
    pool = cluster.fleet.pools[create.slice.pool]
    workers, expires_at = pool.shape.hosts, cluster.clock.time() + pool.launch_timeout
    nonce, port = secrets.token_hex(16), cluster.site.slurmd_port
    ticket = Ticket(
        create.slice, nonce, create.location, port, workers, frozenset(range(workers)), expires_at
    )
    # This may be a later step of a create, or a second try of one that has landed.
    for earlier in folder.tickets(create.slice):
        if (earlier.workers, earlier.unspent, earlier.port) == (workers, ticket.unspent, port):
            folder.update(ticket := replace(ticket, nonce=earlier.nonce))
            return ticket
    folder.issue(ticket)
    return ticket


def review_tickets(cluster: Cluster, slices: Sequence[Slice]) -> None:
    """Call this before acting: a ticket must be void before its slice is started again."""
    if not (folder := key_folder(cluster.config)):
        return
    by_id, now = {s.id: s for s in slices}, cluster.clock.time()
    try:
        if any(s.starting for s in slices) and folder.spare_the_disk_if_need_be():
            log.warning(
                "cannot write in %s, so the key's tickets are now kept in %s", folder.path, folder.spare
            )
        for ticket in (tickets := folder.tickets()):
            s = by_id.get(ticket.slice)
            store(folder, ticket, review(ticket, s.pool, s.hosts, s.found, now) if s else None)
        if tickets:
            folder.note(REVIEWED, now)
    except OSError as error:
        log.error("the key's delivery may be held up: %s", error)


def store(folder: KeyFolder, before: Ticket, after: Ticket | None) -> None:
    if after is None:
        folder.void(before)
    elif after != before:
        folder.update(after)
