"""The last step of a pass: remember, then change Slurm, then ask the cloud. Each request is tried once."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from slurm_tpu.core import actions as do
from slurm_tpu.core.cloud import CloudSlice, Progress, Ref
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import Throttle
from slurm_tpu.core.records import Call, Event, Record, Verb
from slurm_tpu.gcp.backend import Order
from slurm_tpu.planner import Plan
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.reconciler import history
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.render.startup import startup_metadata

log = logging.getLogger(__name__)


class Acting:
    """Carries out one plan. Then `records` says how each request fared."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, plan: Plan) -> None:
        self._cluster, self._snapshot, self._plan = cluster, snapshot, plan
        self.records = {slice_id: step.record for slice_id, step in plan.steps.items()}
        self.problems: dict[SliceId, str] = {}
        self.refused_by_slurm: set[SliceId] = set()
        self.deferred: set[SliceId] = set()

    def run(self) -> None:
        cloud, actions = self._cluster.cloud, self._plan.actions
        self._remember()
        self._change_slurm(actions)
        # Deletes go first: they stop a bill, and free the quota that the creates may need.
        self._ask(Verb.DELETE, cloud.delete, [it for it in actions if isinstance(it, do.Delete)])
        self._delete_doubles([it for it in actions if isinstance(it, do.DeleteDouble)])
        self._ask(Verb.STOP, cloud.stop, [it for it in actions if isinstance(it, do.Stop)])
        # A slice whose hosts did not take the placeholder would look like one from an earlier request.
        actions = [action for action in actions if action.slice not in self.refused_by_slurm]
        self._ask(Verb.START, cloud.start, [it for it in actions if isinstance(it, do.Start)])
        self._create([it for it in actions if isinstance(it, do.Create)])

    def _remember(self) -> None:
        snapshot, memory, now = self._snapshot, self._snapshot.memory, self._cluster.clock.time()
        changed = {
            slice_id: record
            for slice_id, record in self.records.items()
            if record != memory.slices.get(slice_id, history.NOTHING) or slice_id in snapshot.answered
        }
        pools = {
            name: record for name, record in self._plan.pools.items() if record != memory.pools.get(name)
        }
        # Only a plan for all slices gives each of them a record, which is what a remembered place promises.
        whole = snapshot.hosts is not None and len(self.records) == len(self._plan.slices)
        listed = snapshot.places - snapshot.listing.unreadable.keys() - memory.places if whole else ()
        events = [
            event
            for slice_id, record in changed.items()
            for event in history.between(slice_id, snapshot, record, now)
        ]
        for line in history.of_pools(memory.pools, pools):
            log.warning("%s", line)
        self._save(changed, events, pools=pools, places=listed)

    def _change_slurm(self, actions: Sequence[do.Action]) -> None:
        errors = self._cluster.slurm.perform(actions)
        for action, error in errors.items():
            log.error("cannot %s (%s)", action, error)
            self.refused_by_slurm.add(action.slice)
            self.problems[action.slice] = action.failure(error)
        done = [
            it for it in actions if isinstance(it, do.OnHosts | do.OnJob | do.Recount) and it not in errors
        ]
        self._save({}, history.of_actions(done, self._cluster.clock.time()))

    def _ask(
        self,
        verb: Verb,
        request: Callable[[Sequence[CloudSlice]], Mapping[Ref, Progress]],
        actions: Sequence[do.OnSlice],
    ) -> None:
        if actions:
            refs = {action.found.ref: action for action in actions}
            self._sending(verb, refs)
            self._answered(refs, request([action.found for action in actions]))

    def _delete_doubles(self, actions: Sequence[do.DeleteDouble]) -> None:
        """No hook waits for these. One that is refused is asked for again by the next pass."""
        results = self._cluster.cloud.delete([action.found for action in actions])
        accepted = [action for action in actions if not results[action.found.ref].fault]
        self._save({}, history.of_actions(accepted, self._cluster.clock.time()))
        for action in actions:
            if fault := results[action.found.ref].fault:
                self.problems[action.slice] = action.failure(fault)

    def _create(self, actions: Sequence[do.Create]) -> None:
        cluster, throttle = self._cluster, self._snapshot.memory.throttle
        limit = cluster.fleet.creates_per_minute
        while actions and (size := throttle.allowance(cluster.clock.time(), limit)):
            wave, actions = actions[:size], actions[size:]
            orders = [self._order(action) for action in wave]
            refs = {order.ref: action for order, action in zip(orders, wave, strict=True)}
            self._sending(Verb.CREATE, refs)
            results = cluster.cloud.create(orders)
            throttle = _taught(throttle, results.values(), cluster.clock.time())
            self._answered(refs, results, throttle)
        self.deferred = {action.slice for action in actions}

    @cached_property
    def _slurm_version(self) -> str:
        return self._cluster.slurm.version()

    def _order(self, action: do.Create) -> Order:
        cluster, slice_id = self._cluster, action.slice
        version, now = self._slurm_version, cluster.clock.time()
        return Order(
            Ref(action.place, slice_id.cloud_name(cluster.fleet.cluster)),
            cluster.config.pools[slice_id.pool],
            cluster.fleet.labels(slice_id),
            startup_metadata(cluster.config, slice_id, cluster.site, version, now),
            action.order,
            action.wait,
            action.begun,
        )

    def _sending(self, verb: Verb, actions: Mapping[Ref, do.Action]) -> None:
        """Written before the request leaves, so that a crash leaves a trace of where to look."""
        now, records = self._cluster.clock.time(), {}
        for ref, action in actions.items():
            record = self.records[action.slice]
            last = record.call
            call = Call(verb, now, last.tries + 1 if last and last.verb is verb and last.fault else 1)
            records[action.slice] = replace(record, place=ref.place, call=call)
        self._save(records, history.of_actions(actions.values(), now))

    def _answered(
        self,
        actions: Mapping[Ref, do.Action],
        results: Mapping[Ref, Progress],
        throttle: Throttle | None = None,
    ) -> None:
        now, records, events = self._cluster.clock.time(), {}, []
        for ref, action in actions.items():
            record = self.records[action.slice]
            assert record.call is not None
            call = replace(record.call, sent_at=now).answered(results[ref])
            records[action.slice] = replace(record, call=call)
            events.append(history.of_answer(action.slice, call, now))
        self._save(records, events, throttle=throttle)

    def _save(self, records: Mapping[SliceId, Record], events: Sequence[Event], **more: Any) -> None:
        self.records |= records
        self._cluster.ledger.save(records, events=events, **more)
        for event in events:
            level = logging.WARNING if event.kind in history.BAD_NEWS else logging.INFO
            log.log(level, "%s: %s", event.slice, event.text)


def _taught(throttle: Throttle, results: Collection[Progress], now: float) -> Throttle:
    throttled = [it.fault for it in results if it.fault and it.fault.cause is Cause.THROTTLED]
    retry_after = max((fault.retry_after or 0 for fault in throttled), default=0)
    return throttle.after(now, len(results) - len(throttled), len(throttled), retry_after)
