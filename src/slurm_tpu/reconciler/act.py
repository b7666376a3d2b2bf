"""The last step of a reconcile: store the records, change Slurm, then call the cloud. Nothing is retried."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from slurm_tpu.core import actions as do
from slurm_tpu.core.cloud import CloudSlice, Progress, Ref
from slurm_tpu.core.errors import Error
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import RateLimit
from slurm_tpu.core.records import NO_RECORD, Event, SliceRecord, Verb
from slurm_tpu.core.site import OLDEST_SLURM
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.planner import calls
from slurm_tpu.planner.plan import Plan
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.reconciler import history
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.keys.issuing import invite, review_tickets
from slurm_tpu.render.startup import startup_metadata
from slurm_tpu.slurm.bundle_record import read_record
from slurm_tpu.slurm.inherited import read_needs
from slurm_tpu.slurm.version import parse_version
from slurm_tpu.worker.settings import Need, Package

log = logging.getLogger(__name__)

AFTER_AN_ERROR = 2
"""How long to leave Slurm alone after it has refused a command."""


class Executor:
    """Carries out one plan. Then `records` says how each request fared."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, plan: Plan) -> None:
        self._cluster, self._snapshot, self._plan, self._now = cluster, snapshot, plan, cluster.clock.time
        self.records = {slice_id: decision.record for slice_id, decision in plan.decisions.items()}
        self.problems: dict[SliceId, str] = {}
        self.retry_in: dict[SliceId, float] = {}
        """For slices whose request was put off, refused or done at once. The planner must hear of that."""

    def run(self) -> None:
        cloud, actions = self._cluster.cloud, self._plan.actions
        self._store_decisions()
        if self._snapshot.hosts is not None:
            review_tickets(self._cluster, self._plan.slices)
        refused = self._change_slurm([it for it in actions if isinstance(it, do.SlurmAction)])
        # Deletes go first: they stop a bill, and free the quota that the creates may need.
        self._call(cloud.delete, [it for it in actions if isinstance(it, do.Delete)])
        self._delete_duplicates([it for it in actions if isinstance(it, do.DeleteDuplicate)])
        self._call(cloud.stop, [it for it in actions if isinstance(it, do.Stop)])
        # A slice whose hosts did not take the placeholder would look like one from an earlier request.
        self._call(
            cloud.start, [it for it in actions if isinstance(it, do.Start) and it.slice not in refused]
        )
        self._create([it for it in self._plan.creates if it.slice not in refused])
        self.retry_in |= dict.fromkeys(refused, AFTER_AN_ERROR)
        self._notify(self._plan.messages)

    def _store_decisions(self) -> None:
        snapshot, state, now = self._snapshot, self._snapshot.state, self._now()
        changed = {
            slice_id: record
            for slice_id, record in self.records.items()
            if record != state.slices.get(slice_id, NO_RECORD) or slice_id in snapshot.answered
        }
        pools = {name: record for name, record in self._plan.pools.items() if record != state.pools.get(name)}
        # A stored location promises that each slice there has a record, which takes a plan for all slices.
        whole = snapshot.hosts is not None and len(self.records) == len(self._plan.slices)
        listed = snapshot.locations - snapshot.listing.unreadable.keys() - state.locations if whole else ()
        events = [event for it in changed for event in history.of_change(it, snapshot, changed[it], now)]
        for level, line in history.of_pools(state.pools, pools):
            log.log(level, "%s", line)
        self._save(changed, events, pools=pools, locations=listed)

    def _change_slurm(self, actions: Sequence[do.SlurmAction]) -> set[SliceId]:
        """Returns the slices for which Slurm refused something."""
        errors = self._cluster.slurm.perform(actions)
        for action, error in errors.items():
            log.error("%s", action.failure(error))
            self.problems[action.slice] = action.failure(error)
        self._save({}, history.of_actions((it for it in actions if it not in errors), self._now()))
        return {action.slice for action in errors}

    def _notify(self, messages: Sequence[do.Notify]) -> None:
        """Slurm refuses one for a job that has just ended, which is no trouble of its slice's."""
        for message, error in self._cluster.slurm.perform(messages).items():
            log.info("%s", message.failure(error))

    def _call(
        self, request: Callable[[Sequence[CloudSlice]], Mapping[Ref, Progress]], actions: Sequence[do.OnSlice]
    ) -> None:
        if actions:
            refs = {action.found.ref: action for action in actions}
            self._sending(refs)
            self._answered(refs, request([action.found for action in actions]))

    def _delete_duplicates(self, actions: Sequence[do.DeleteDuplicate]) -> None:
        """No hook waits for these. One that is refused is sent again by the next reconcile."""
        results = self._cluster.cloud.delete([action.found for action in actions])
        accepted = [action for action in actions if not results[action.found.ref].fault]
        self._save({}, history.of_actions(accepted, self._now()))
        for action in actions:
            if fault := results[action.found.ref].fault:
                self.problems[action.slice] = action.failure(fault)

    def _create(self, actions: Sequence[do.Create]) -> None:
        cluster, rate_limit = self._cluster, self._snapshot.state.rate_limit
        while actions and (size := rate_limit.allowance(self._now(), cluster.fleet.creates_per_minute)):
            wave, actions = actions[:size], actions[size:]
            requests = [self._create_request(action) for action in wave]
            refs = {request.ref: action for request, action in zip(requests, wave, strict=True)}
            self._sending(refs)
            results = cluster.cloud.create(requests)
            faults = filter(None, (result.fault for result in results.values()))
            throttled = [fault for fault in faults if fault.cause is Cause.THROTTLED]
            retry_after = max((fault.retry_after or 0 for fault in throttled), default=0)
            accepted = len(results) - len(throttled)
            rate_limit = rate_limit.after(self._now(), accepted, len(throttled), retry_after)
            self._answered(refs, results, rate_limit)
        self.retry_in |= {action.slice: 0 for action in actions}

    @cached_property
    def _slurm_version(self) -> str:
        return self._cluster.slurm.version()

    @cached_property
    def _bundle(self) -> Package | None:
        try:
            record = read_record(self._cluster.site.slurm_conf)
        except Error as error:
            log.error("workers get no bundle: %s", error)
            return None
        return record.file if record else None

    @cached_property
    def _needs(self) -> tuple[Need, ...]:
        version = parse_version(self._slurm_version) or OLDEST_SLURM
        return read_needs(self._cluster.site, version, configless=not self._cluster.config.worker.slurm_conf)

    def _create_request(self, action: do.Create) -> CreateRequest:
        cluster, slice_id = self._cluster, action.slice
        return CreateRequest(
            Ref(action.location, slice_id.cloud_name(cluster.fleet.cluster)),
            cluster.config.pools[slice_id.pool],
            cluster.fleet.labels(slice_id),
            startup_metadata(
                cluster.config,
                slice_id,
                cluster.site,
                self._slurm_version,
                self._now(),
                bundle=self._bundle,
                needs=self._needs,
            )
            | invite(cluster, action),
            action.attempt,
            action.wait,
            action.begun,
        )

    def _sending(self, actions: Mapping[Ref, do.Action]) -> None:
        now = self._now()
        records = {
            it.slice: calls.sending(self.records[it.slice], Verb(it.kind), ref.location, now)
            for ref, it in actions.items()
        }
        self._save(records, history.of_actions(actions.values(), now))

    def _answered(
        self,
        actions: Mapping[Ref, do.Action],
        results: Mapping[Ref, Progress],
        limit: RateLimit | None = None,
    ) -> None:
        now = self._now()
        by_slice = {action.slice: results[ref] for ref, action in actions.items()}
        records = {it: calls.answered(self.records[it], result, now) for it, result in by_slice.items()}
        self.retry_in |= {it: 0 for it, result in by_slice.items() if not result.operations}
        self._save(records, [history.of_answer(it, records[it], now) for it in records], rate_limit=limit)

    def _save(self, records: Mapping[SliceId, SliceRecord], events: Sequence[Event], **more: Any) -> None:
        self.records |= records
        self._cluster.store.save(records, events=events, **more)
        for event in events:
            level = logging.WARNING if event.kind in history.BAD_NEWS else logging.INFO
            log.log(level, "%s [%s] %s", event.slice, self._plan.states[event.slice].value, event.text)
