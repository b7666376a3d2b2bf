"""Changing a live cluster: drain, write the files, reload slurmctld, and roll back on failure."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from slurm_tpu.admin.apply import drain
from slurm_tpu.admin.apply.nodes import node_names, nodes_differ
from slurm_tpu.admin.apply.proposal import (
    RECONFIGURES_NODES,
    Proposal,
    Reload,
    Request,
    propose,
    teardown_obstacles,
)
from slurm_tpu.admin.partitions import partitions_taking_our_nodes
from slurm_tpu.core.clock import Clock
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.site import INCLUDE_NAME
from slurm_tpu.core.text import span
from slurm_tpu.reconciler import notify
from slurm_tpu.reconciler.reconcile import reconcile
from slurm_tpu.slurm import licenses
from slurm_tpu.slurm.conf import our_include, read_site
from slurm_tpu.slurm.programs import SlurmError

log = logging.getLogger(__name__)

SETTLING_TIME = 1
"""slurmctld must still answer this long after it first did: it reads some files after it starts to listen."""


@dataclass(frozen=True)
class Applying:
    request: Request
    clock: Clock
    job_timeout: float
    """How long to wait for the jobs in the way. 0 refuses at once."""
    slurm_timeout: float
    show: Callable[[Proposal], None]
    report: Callable[[str], None]
    undisturbed: Callable[[], AbstractContextManager[object]]
    """Holds off signals while things are being put back."""

    def run(self) -> tuple[Proposal, bool]:
        """What was proposed, and whether anything was changed."""
        with self.request.conf.exclusively():
            recovered = self._recover()
            proposal = propose(self.request)
            self.show(proposal)
            try:
                self._carry_out(proposal)
            except BaseException:
                try:
                    self._undrain()
                except (Error, OSError) as error:
                    if proposal.cleared:
                        self.report(f"nodes may be left drained until the next `slurm-tpu apply`: {error}")
                raise
            undrained = self._undrain()
            changed = recovered or proposal.changes_anything or undrained
            if changed and self.request.content is not None:
                self._first_reconcile(proposal)
        return proposal, changed

    def _carry_out(self, proposal: Proposal) -> None:
        if refusals := proposal.refusals(waits=self.job_timeout > 0):
            raise Error(*refusals, "nothing was changed")
        self._clear(proposal)
        try:
            if proposal.changes_anything:
                # Twice: the first limit covers the reload, but Slurm would lift it after `max_switch_wait`.
                self._keep_jobs_whole(proposal)
                self._change(proposal)
                self._keep_jobs_whole(proposal)
        finally:
            # After a rollback too, and with nothing to change, which may follow an apply that was killed.
            if proposal.licensed:
                self._renew_licenses()

    def _renew_licenses(self) -> None:
        try:
            for warning in licenses.renew(self.request.slurmctld.programs, self.request.config.pools):
                self.report(f"warning: {warning}")
        except SlurmError as error:
            self.report(f"warning: jobs may keep the licenses of the earlier quotas: {error}")

    def _clear(self, proposal: Proposal) -> None:
        if proposal.needs_teardown:
            with self.request.cluster() as cluster, cluster.lock.held():
                drain.drain_nodes(cluster, proposal.cleared)
                if obstacles := teardown_obstacles(proposal, cluster):
                    raise Error(*obstacles)
        elif proposal.cleared:
            with self.request.cluster() as cluster:
                try:
                    drain.drain_and_delete(cluster, proposal.cleared, self.job_timeout, self.report)
                finally:
                    notify.finish()
            # That may have taken hours.
            fresh = propose(self.request)
            if refusals := fresh.refusals(waits=False):
                raise Error(*refusals)
            if (fresh.edits, fresh.reload) != (proposal.edits, proposal.reload):
                raise Error("Slurm's files were edited meanwhile; the config is unchanged, so run this again")

    def _keep_jobs_whole(self, proposal: Proposal) -> None:
        """Limit existing jobs to one switch: job_submit.lua never saw them. Running ones may be requeued."""
        slurmctld = self.request.slurmctld
        for pool in proposal.switch_limited:
            try:
                slurmctld.keep_on_one_switch(list(slurmctld.nodes_asked_for(pool)))
            except SlurmError as error:
                self.report(f"warning: a job in {pool} may get parts of slices: {error}")

    def _undrain(self) -> bool:
        if not (self.request.conf.path / INCLUDE_NAME).exists():
            return False
        with self.undisturbed():
            if not self.request.slurmctld.answers():
                raise SlurmError("slurmctld does not answer")
            with self.request.cluster() as cluster:
                return drain.undrain_nodes(cluster)

    def _change(self, proposal: Proposal) -> None:
        conf, reloading, restarted = self.request.conf, False, False
        try:
            conf.write(proposal.edits)
            if reloading := proposal.reload is not Reload.NONE:
                self._reload(proposal.reload)
                restarted = proposal.reload is Reload.RESTART
                self._confirm(proposal)
        except BaseException as error:
            if not conf.unfinished:
                raise
            cause = str(error) if isinstance(error, Error | OSError) else "interrupted"
            outcome = self._roll_back(cause, reload=reloading, restarted=restarted)
            if isinstance(error, Error | OSError):
                raise Error(f"{cause}\n{outcome}") from None
            self.report(outcome)
            raise
        conf.commit()

    def _reload(self, reload: Reload) -> None:
        slurmctld, deadline = self.request.slurmctld, self.clock.time() + self.slurm_timeout
        if reload is Reload.RESTART:
            self.report("restarting slurmctld")
            slurmctld.restart(self.slurm_timeout)
        else:
            self.report("reconfiguring slurmctld")
            slurmctld.reconfigure(self.slurm_timeout)
        while self.clock.time() < deadline:
            answered = slurmctld.answers()
            self.clock.sleep(SETTLING_TIME)
            if answered and slurmctld.answers():
                return
        raise SlurmError(f"slurmctld did not answer within {span(self.slurm_timeout)}; its log says why")

    def _confirm(self, proposal: Proposal) -> None:
        request = self.request
        shown = request.slurmctld.hosts_with_tpus()
        advice = f"does it read {request.conf.slurm_conf}?"
        if missing := proposal.nodes - shown:
            raise Error(f"slurmctld does not show {fold(sorted(missing))}; {advice}")
        if extra := shown - proposal.nodes:
            raise Error(f"slurmctld still shows {fold(sorted(extra))}; {advice}")
        site, live = read_site(request.conf.slurm_conf), request.slurmctld.partitions()
        if proposal.nodes and (problems := partitions_taking_our_nodes(request.config.fleet(), site, live)):
            raise Error(*problems)

    def _roll_back(self, cause: str, *, reload: bool, restarted: bool = False) -> str:
        """Returns how it ended. The journal stays until Slurm runs on the old files again.

        What slurmctld took up in a restart, only another restart undoes.
        """
        request = self.request
        with self.undisturbed():
            request.conf.undo()
            try:
                if reload:
                    self._reload(Reload.RESTART if restarted else self._safe_reload())
            except SlurmError as error:
                fix = "start slurmctld, then run `slurm-tpu apply` again"
                raise Error(cause, f"the old files are back, but {error}", fix) from None
            request.conf.commit()
        return "rolled back: the old files are in place, and slurmctld runs on them"

    def _safe_reload(self) -> Reload:
        request = self.request
        # A restart that failed before it stopped slurmctld would fail again, and is not needed.
        takes_nodes = request.version >= RECONFIGURES_NODES
        if request.slurmctld.answers() and (takes_nodes or not self._runs_other_nodes()):
            return Reload.RECONFIGURE
        if not request.slurmctld.restart_command:
            raise SlurmError("slurmctld needs a restart, and the config has no slurm.restart_command")
        return Reload.RESTART

    def _recover(self) -> bool:
        """Finish or undo a killed apply. Nodes that Slurm may have loaded stay, as jobs may run on them."""
        request = self.request
        if not request.conf.unfinished:
            return False
        cause, slurmctld = "an earlier apply did not finish", request.slurmctld
        ours = node_names(our_include(request.conf.slurm_conf).nodes)
        if not slurmctld.answers() or slurmctld.hosts_with_tpus() == ours:
            self.report(f"{cause}; finishing it")
            try:
                self._reload(self._safe_reload())
            except SlurmError as error:
                cause = str(error)
            else:
                request.conf.commit()
                return True
        self.report(f"{cause}; undoing it")
        self.report(self._roll_back(cause, reload=True))
        return True

    def _runs_other_nodes(self) -> bool:
        slurm_conf = self.request.conf.slurm_conf
        site = read_site(slurm_conf)
        ours = our_include(slurm_conf).nodes if site.includes_us else ()
        return nodes_differ(self.request.slurmctld, [*site.nodes, *ours])

    def _first_reconcile(self, proposal: Proposal) -> None:
        """So that idle slices with old settings are replaced, and static ones start, even without `sync`."""
        try:
            with self.request.cluster() as cluster, cluster.lock.held():
                for change in proposal.changes:
                    log.info("applied %s", change)
                problems = [] if cluster.other_host_in_control() else reconcile(cluster).all_problems
        except (Error, OSError) as error:
            problems = [str(error)]
        for problem in problems:
            self.report(f"warning: {problem}")
