#!/bin/sh
# The smoke test's job. It may share no file system with the controller, so it reports in its own comment.
on_each_host='
devices=$(ls -d /dev/accel[0-9]* /dev/vfio/[0-9]* 2>/dev/null | wc -l)
case $(hostname -s) in
    "$0-$SLURMD_NODENAME") order=same ;;
    "$0-${SLURMD_NODENAME%-*}"-[0-9]*) order=other ;;
    *) order=unknown ;;
esac
echo "devices=$devices order=$order"'

said=$(srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 sh -c "$on_each_host" @CLUSTER@ 2>&1)
status=$?
summary=$(printf '%s\n' "$said" | sort | uniq -c | tr -s ' \n"' ' ' | cut -c1-600)
scontrol update jobid="$SLURM_JOB_ID" comment="$summary"
exit "$status"
