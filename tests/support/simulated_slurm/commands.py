"""sinfo, squeue and scontrol on the simulated slurmctld."""

import re

from slurm_tpu.core.hostlist import expand, fold
from slurm_tpu.slurm.programs import NoAnswer, Programs, SlurmError
from tests.support.simulated_slurm.scheduler import Scheduler

MIN_JOB_AGE = 300


class SimulatedSlurm(Scheduler, Programs):
    def __init__(self, config, clock, workers):
        Scheduler.__init__(self, config, clock, workers)
        Programs.__init__(self, None, {})
        self.commands = []
        self.shown_running = set()
        self.answers = True
        self.refuses = lambda args: False
        self.version = (22, 5)
        self.in_control = "localhost"

    def run(self, program, *args, check=True, timeout=None):
        self.commands.append((program, *args))
        if args == ("--version",):
            return "slurm-wlm 22.05.8\n"
        if not self.answers:
            raise NoAnswer(f"{program} failed: Unable to contact slurm controller")
        if self.refuses(args):
            raise SlurmError(f"{program} failed: Unspecified error")
        if args == ("ping",):
            return f"Slurmctld(primary) at {self.in_control} is UP\n"
        if program == "scontrol":
            self.scontrol(*args)
            return ""
        if args[-1] == "--format=%A %x":
            return ""
        if program == "sinfo":
            self.shown_running = {job.id for job in self.jobs.values() if job.state == "RUNNING"}
        fields = [spec.split(":") for spec in args[-1].removeprefix("--Format=").split(",")]
        rows = map(self._node_row, self.nodes.values()) if program == "sinfo" else self._job_rows()
        return "".join("".join(f"{row[name]}{end}" for name, end in fields) + "\n" for row in rows)

    def _node_row(self, node):
        return {
            "NodeList": node.name,
            "PartitionName": node.pool,
            "Available": "up",
            "StateComplete": "+".join([node.base, "cloud", *sorted(node.flags)]),
            "NodeAddr": node.address,
            "Port": 6818,
            "Features": f"slurm-tpu,slurm-tpu-hosts-{self._sizes[node.pool]}",
            "Timestamp": int(node.reason_at) if node.reason else "Unknown",
            "Reason": node.reason or "none",
            "Comment": node.comment or "(null)",
            "Extra": node.extra or "(null)",
        }

    def _job_rows(self):
        for job in self.jobs.values():
            ended = not job.active and job.state != "PENDING"
            if not ended or self.clock.time() < job.ended_at + MIN_JOB_AGE:
                yield {
                    "JobArrayID": job.id,
                    "JobID": job.id,
                    "State": "COMPLETING" if job.completing else job.state,
                    "NodeList": fold([node.name for node in job.completing or job.nodes]),
                    "Partition": job.nodes[0].pool if job.nodes else ",".join(job.pools),
                    "BatchFlag": int(job.batch),
                    "Requeue": int(job.may_requeue),
                    "RestartCnt": job.restarts,
                    "EligibleTime": int(job.eligible_at),
                    "StartTime": int(job.started_at),
                    "EndTime": int(job.ended_at) if ended else "NONE",
                    "UserName": "researcher",
                    "Account": "(null)",
                    "Reason": job.reason,
                    "Dependency": ",".join(
                        f"{condition}({'failed' if failed else 'unfulfilled'})"
                        for condition, failed in job.dependency.items()
                    )
                    or "(null)",
                    "NumNodes": job.slices * self._sizes.get(next(iter(job.pools), None), 1),
                    "ReqNodes": "",
                    "Reservation": "(null)",
                    "admin_comment": job.comment or "(null)",
                }

    def scontrol(self, *args):
        if args[0] == "reconfigure":
            for node in self.nodes.values():
                node.reconsider()
                node.chips_leaked = False
                if "powered_down" in node.flags:
                    node.address = node.name
            return
        if args[0] == "notify":
            self.jobs[int(args[1])].notices.append(args[2])
            return
        if args[0] in ("uhold", "release"):
            self.jobs[int(args[1])].reason = "JobHeldUser" if args[0] == "uhold" else "None"
            return
        if args[0] == "requeue":
            job = self.jobs[int(args[1])]
            assert not job.active and job.state != "PENDING", f"job {job.id} was requeued twice"
            self._requeue(job)
            return
        given = dict(arg.split("=", 1) for arg in args[1:])
        if "jobid" in given:
            job = self.jobs[int(given["jobid"])]
            job.comment = given.get("admincomment", job.comment)
            job.may_requeue = bool(int(given.get("requeue", job.may_requeue)))
            if "starttime" in given:
                job.eligible_at = self.clock.time() + int(given["starttime"].partition("+")[2] or 0)
            if "dependency" in given:
                job.dependency = dict.fromkeys(re.split("[,?]", given["dependency"]), False)
            return
        if "partitionname" in given:
            for node in self.nodes.values():
                node.chips_leaked = False
            return
        nodes = [self.nodes[name] for name in expand(given["nodename"])]
        if "nodeaddr" in given:
            for node, address in zip(nodes, given["nodeaddr"].split(","), strict=True):
                node.address = address
        for node in nodes:
            node.comment = given.get("comment", node.comment)
            node.extra = given.get("extra", node.extra)
        refused = [node for node in nodes if "state" in given and not self._set_state(node, given)]
        if refused:
            raise SlurmError("scontrol failed: Invalid node state specified")

    def _set_state(self, node, given):
        """Returns whether Slurm allows the change."""
        state, reason, now = given["state"], given.get("reason"), self.clock.time()
        if reason:
            node.mark(reason, now)
        if state == "down":
            self._down(node, reason, asked=True)
        elif state in ("drain", "fail"):
            if node.flags & {"powering_up", "powered_down"}:
                self._kill_jobs(node)
            node.flags, node.available = node.flags - {"drain", "fail"} | {state}, False
        elif state.startswith("power_down"):
            self._power_down(node, state.removeprefix("power_down"))
        elif state == "power_up":
            if "powering_up" in node.flags:
                node.since, node.repeats = now, node.repeats + 1
                assert node.repeats < 4, "each of these reruns the hook and restarts ResumeTimeout"
            elif "powered_down" in node.flags:
                node.flags |= {"power_up"}
        else:
            return self._return_to_service(node, state)
        return True

    def _power_down(self, node, how):
        if "reboot_requested" in node.flags:
            node.flags, node.reason = node.flags - {"reboot_requested"}, ""
        if "powering_down" in node.flags:
            return
        if how == "_force":
            self._kill_jobs(node, by_us=True)
        if how == "_force" or node.base == "down":
            node.flags -= {"powering_up", "power_up"}
        node.flags = node.flags - {"powered_down"} | {"power_down"} | ({"drain"} if how == "_asap" else set())
        node.available = False

    def _return_to_service(self, node, state):
        out = node.base == "down" or "drain" in node.flags
        if "invalid_reg" in node.flags and not (state == "resume" and "powering_down" in node.flags):
            return False
        if state == "resume" and not (out or node.flags & {"fail", "powering_down", "reboot_requested"}):
            return False
        if state == "idle" and node.base == "allocated":
            return False
        assert state in ("resume", "undrain", "idle"), f"unknown state {state}"
        if (state == "undrain" or (state == "resume" and out)) and self.version < (26, 5):
            node.flags |= {"not_responding"}
        if state == "resume":
            node.flags -= {"reboot_requested"}
            if "powering_down" in node.flags:
                self._powered_down(node)
        if node.base == "down" and state != "undrain":
            node.base = "idle"
        node.flags -= {"drain"}
        if node.base != "down":
            node.flags, node.reason = node.flags - {"fail"}, ""
            node.available |= "not_responding" not in node.flags or "powered_down" in node.flags
        return True
