"""What one slice has shown of Google's behaviour."""

from dataclasses import dataclass, field

from slurm_tpu.admin.smoke.job import Output
from slurm_tpu.admin.smoke.stages import Stage
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.cloud import CloudSlice, Phase
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.records import SliceRecord, Verb


@dataclass
class Evidence:
    """None stands for what was not seen either way."""

    pool: PoolConfig
    passed: set[Stage] = field(default_factory=set)
    failure: str = ""
    sightings: list[CloudSlice] = field(default_factory=list)
    """The slice each time that its state had changed."""
    operation: str = ""
    """The latest that was started for the slice."""
    output: Output = field(default_factory=Output)
    deletes_while_creating: bool | None = None
    serves_batches: bool | None = None
    lists_operation: bool | None = None
    lists_every_zone: bool | None = None
    answers_in_order: bool | None = None

    def see(self, found: CloudSlice | None, record: SliceRecord) -> None:
        if found and (not self.sightings or self.sightings[-1].shown_state != found.shown_state):
            self.sightings.append(found)
        if (call := record.last_call) and call.operations:
            self.operation = call.operations[0]
        before = [it.state for it in self.sightings if it.phase is not Phase.DELETING][-1:]
        if call and call.verb is Verb.DELETE and before in (["CREATING"], ["SUSPENDING"]):
            if call.fault and call.fault.cause is Cause.CONFLICT:
                self.deletes_while_creating = False
            elif call.fault is None and self.deletes_while_creating is None:
                self.deletes_while_creating = True

    def seen_as(self, phase: Phase) -> list[CloudSlice]:
        return [found for found in self.sightings if found.phase is phase]
