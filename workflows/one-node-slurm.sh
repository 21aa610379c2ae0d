#!/bin/bash
# Run a command beside a real Slurm of one node, to try job and cluster files without a cluster:
#
#   workflows/one-node-slurm.sh disco-dist run workflows/million.yaml
#
# This Slurm authenticates nobody, so it lives in a network namespace of its own, which has only loopback.
# A process namespace ends the daemons and every job when the command ends. The command's status is passed on.
# Needs root, and on Debian: apt-get install slurmctld slurmd slurm-client iproute2
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND [ARGUMENT...]" >&2
    exit 2
fi

# Only the first process of a new process namespace has id 1; the variable tells ours from a container's.
if [ $$ -ne 1 ] || [ -z "${ONE_NODE_SLURM:-}" ]; then
    ONE_NODE_SLURM=$(mktemp -d)
    export ONE_NODE_SLURM
    trap 'rm -rf "$ONE_NODE_SLURM"' EXIT
    setpriv --pdeathsig KILL unshare --net --uts --pid --mount-proc --kill-child bash "$0" "$@"
    exit
fi

state=$ONE_NODE_SLURM
hostname localhost
ip link set lo up
# Slurm resolves names with AI_ADDRCONFIG, which finds nothing while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo

mkdir "$state/controller" "$state/node"
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=one-node
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
# The node claims more than the machine may have, so that files written for a real cluster run unchanged.
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=262144
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF

slurmctld
slurmd
tries=0
until [ "$(sinfo --noheader --format=%T 2> /dev/null)" = idle ]; do
    if ((++tries > 150)); then
        echo "Slurm did not come up:" >&2
        tail -n 20 "$state"/*.log >&2
        exit 1
    fi
    sleep 0.2
done

# Dask would otherwise look for the interface that leads to the internet, and here there is none.
export DASK_JOBQUEUE__SLURM__INTERFACE=lo
# In the foreground, but not by exec: process 1 must stay to reap the daemons' children.
"$@"
exit
