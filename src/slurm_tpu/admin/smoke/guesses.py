"""Each row of "Unconfirmed" in docs/google-cloud.md, and what a smoke test has shown of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from slurm_tpu.admin.smoke.evidence import Evidence
from slurm_tpu.admin.smoke.stages import Stage
from slurm_tpu.core.cloud import Location, Phase, Ref
from slurm_tpu.core.faults import Cause
from slurm_tpu.gcp import probes
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.gcp.project import Project
from slurm_tpu.gcp.tpu.bodies import version


@dataclass(frozen=True)
class Finding:
    """The fields are the keys of a guess in `smoke-test --json`."""

    guess: str
    verdict: Literal["confirmed", "wrong", "not shown"]
    needs: str = ""
    """What would show it, if this run has not."""


class Guess(NamedTuple):
    text: str
    needs: str
    holds: Callable[[Evidence], bool | None]


def probe_slice(project: Project, evidence: Evidence) -> None:
    """Adds what requests of its own can show while the slice is there."""
    found = evidence.sightings[-1] if evidence.sightings else None
    if found and found.phase is Phase.READY and evidence.pool.api == "tpu":
        evidence.lists_every_zone = probes.lists_every_zone(project, found.ref)
        if len(found.addresses) > 1:
            evidence.answers_in_order = probes.answers_in_order(project, found.ref)


def probe_project(project: Project, evidence: Evidence) -> None:
    """The same for those that can wait until it is no longer billed."""
    if evidence.pool.api == "tpu":
        evidence.serves_batches = probes.serves_batches(project, evidence.pool.zones[0])
    evidence.lists_operation = probes.lists_operation(project, evidence.operation)


def findings(evidence: Evidence) -> list[Finding]:
    return [
        Finding(guess.text, "not shown", guess.needs)
        if (holds := guess.holds(evidence)) is None
        else Finding(guess.text, "confirmed" if holds else "wrong")
        for guess in GUESSES
    ]


def _is_group(it: Evidence) -> bool:
    return it.pool.api == "compute" and it.pool.shape.hosts > 1


def _passes(it: Evidence, stage: Stage, blamed: str) -> bool | None:
    """A failure counts against a guess only if its message has the word `blamed`."""
    if stage in it.passed:
        return True
    return False if blamed.lower() in it.failure.lower() else None


def _expiry_is_recognised(it: Evidence) -> bool | None:
    failed = it.seen_as(Phase.FAILED)
    # A request that fails for another reason is provisioned first.
    if it.pool.api != "tpu" or not failed or not it.seen_as(Phase.QUEUED) or it.seen_as(Phase.CREATING):
        return None
    return True if failed[0].fault and failed[0].fault.cause is Cause.STOCKOUT else None


def _alpha_is_listed(it: Evidence) -> bool | None:
    ref = Ref(Location(it.pool.api, it.pool.zones[0]), "")
    request = CreateRequest(ref, it.pool, {}, {}, "", wait=it.pool.wait_for_capacity)
    if it.pool.api != "tpu" or version(request) != "v2alpha1":
        return None
    if it.sightings:
        return True
    return False if Stage.BOOT in it.passed else None


def _vm_order_holds(it: Evidence) -> bool | None:
    if not _is_group(it):
        return None
    if "other" in it.output.orders:
        return False
    return it.output.orders == {"same"} or None


def _boots_from_hyperdisk(it: Evidence) -> bool | None:
    applies = it.pool.shape.generation == "tpu7x" and it.pool.boot_disk.type in (None, "hyperdisk-balanced")
    return _passes(it, Stage.BOOT, "hyperdisk") if applies else None


_GROUP = "a Compute pool of several hosts"
GUESSES = (
    Guess("The TPU API serves batches", "a pool of the TPU API", lambda it: it.serves_batches),
    Guess(
        "`operations.list` shows recent operations on its first pages",
        "a request that Google accepts",
        lambda it: it.lists_operation,
    ),
    Guess(
        "Throttling is HTTP 429 and a request in the wrong state 400",
        "more requests than one slice makes",
        lambda _: None,
    ),
    Guess(
        "A CREATING node, or a CREATING or SUSPENDING queued resource, can be deleted",
        "Ctrl-C during the create stage, on the TPU API",
        lambda it: it.deletes_while_creating if it.pool.api == "tpu" else None,
    ),
    Guess(
        "An expired queued resource has gRPC code 4, no error, or a message that says so",
        "a wait for capacity that runs out",
        _expiry_is_recognised,
    ),
    Guess("`v2` lists what `v2alpha1` created", "flex-start or boot_disk on the TPU API", _alpha_is_listed),
    Guess(
        "A bulk group accepts `createInstances` at size 0",
        _GROUP,
        lambda it: _passes(it, Stage.CREATE, "createInstances") if _is_group(it) else None,
    ),
    Guess(
        "A bulk group that has no capacity says so in `lastProgressCheck.error`",
        f"a stockout in {_GROUP}",
        lambda it: (_is_group(it) and any(found.fault for found in it.seen_as(Phase.QUEUED))) or None,
    ),
    Guess("VM `SLICE-N` becomes TPU worker N", f"{_GROUP} whose VMs keep their names", _vm_order_holds),
    Guess(
        "A group that is being deleted shows `currentActions.deleting`",
        _GROUP,
        lambda it: (_is_group(it) and bool(it.seen_as(Phase.DELETING))) or None,
    ),
    Guess(
        "A spot TPU on Compute takes `preemptionNoticeDuration`",
        "a pool with long_preemption_notice",
        lambda it: (
            _passes(it, Stage.CREATE, "preemptionNoticeDuration") if it.pool.long_preemption_notice else None
        ),
    ),
    Guess(
        "The API shows a preempted slice as lost no sooner than its workers get the notice",
        "a preemption under a job",
        lambda _: None,
    ),
    Guess("TPU7x boots from `hyperdisk-balanced`", "a TPU7x pool", _boots_from_hyperdisk),
    Guess(
        "A worker's metadata has its number and peers, as its boot expects",
        "a slice of several hosts that boots",
        lambda it: _passes(it, Stage.BOOT, "identity: ") if it.pool.shape.hosts > 1 else None,
    ),
    Guess(
        "Every Compute reservation takes `RESERVATION_BOUND`",
        "a reserved Compute pool",
        lambda it: (
            _passes(it, Stage.CREATE, "RESERVATION_BOUND")
            if it.pool.api == "compute" and it.pool.reservation_bound
            else None
        ),
    ),
    Guess(
        "`locations/-` lists the nodes and queued resources of every zone",
        "a job that runs, on the TPU API",
        lambda it: it.lists_every_zone,
    ),
    Guess(
        "A node's guest attributes come in the order of the workers asked for",
        "a job on several hosts of the TPU API, which publish their SSH keys",
        lambda it: it.answers_in_order,
    ),
    Guess(
        "Where an organization forbids guest attributes, the VM's write or the API's read is refused",
        "a look at the organization's policy",
        lambda _: None,
    ),
)
