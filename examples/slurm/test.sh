#!/usr/bin/env bash
# Tests shards.sbatch on a one-node Slurm of its own, against a mock server: examples/slurm/test.sh [PROGRAM]
# It needs root, and Debian's slurm-wlm, munge and iproute2. It touches no Slurm or munge that the machine runs.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
COMMONWEAL=$(realpath "${1:-$here/../../target/debug/commonweal}")
export COMMONWEAL

# Slurm's daemons listen on every address, so they get a network that has only loopback.
if [[ -z ${COMMONWEAL_OWN_NETWORK:-} ]]; then
  COMMONWEAL_OWN_NETWORK=1 exec unshare --net "$0" "$COMMONWEAL"
fi
ip link set lo up
# Slurm asks glibc for configured addresses only, and 127.0.0.1 alone does not count as one.
ip address add 127.0.0.2/8 dev lo

work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
started=()
stop() {
  status=$?
  ((status == 0)) || tail -n 15 ./*.log >&2
  scancel --quiet --name=commonweal || true
  kill "${started[@]}" || true
  wait
  rm -rf "$work"
}
trap stop EXIT

eventually() {
  for _ in $(seq 600); do "$@" && return; sleep 0.2; done
  echo "gave up waiting for: $*" >&2
  return 1
}

export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeAddr=127.0.0.1 CPUs=3
PartitionName=all Nodes=node Default=YES
CONF
mkdir state spool
mungekey --create --keyfile="$work/munge.key"
munged --foreground --socket="$work/munge.socket" --key-file="$work/munge.key" --pid-file="$work/munge.pid" \
  --seed-file="$work/munge.seed" &>munge.log &
started+=($!)
eventually test -S munge.socket
slurmctld -D &>slurmctld.log &
started+=($!)
slurmd -D -N node &>slurmd.log &
started+=($!)
python3 "$here/../../benches/mock_server.py" --latency 0.2 --chars 100 >url 2>server.log &
started+=($!)
eventually test -s url

cat >study.toml <<STUDY
scenario = "fishery"
episodes = 7
settings.months = 4
brains.remote = { api = "$(cat url)", model = "mock", price = { input = 1, output = 4 } }
sweep."settings.talk_turns" = [2, 6]
STUDY
submit() { sbatch --parsable --array="$1" "$here/shards.sbatch" 3 study.toml shards --budget 30; }
is_idle() { [[ -z $(squeue --noheader) ]]; }

job=$(submit 1-3)
eventually grep -qs '"reply"' shards/shard-2/journal.jsonl
scancel "${job}_2"
eventually is_idle
grep "the run was interrupted" "commonweal-$job-2.log"
"$COMMONWEAL" report shards/shard-{1,3} 2>&1 >/dev/null | grep "shard 2/3 .* is missing"

submit 2 >/dev/null
"$COMMONWEAL" run study.toml --out whole >/dev/null 2>whole.log
eventually is_idle
for command in "report --json" "export --table answers"; do
  read -ra words <<<"$command"
  "$COMMONWEAL" "${words[@]}" whole >expected
  "$COMMONWEAL" "${words[@]}" shards/shard-* | cmp - expected
done
echo "Three shards on $(sbatch --version), one of them cancelled and resumed, equal the unsharded run."
