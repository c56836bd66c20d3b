"""Twelve-month lakes on a mock server, with default settings: time against latency, CPU a call, and readers' memory.

It needs only Python and a release build: python3 benches/api.py [PROGRAM]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAKES = 45
PAPER_LAKES = 65
LATENCY = 0.2
GOVSIM_CALLS = 830


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


@dataclass
class Work:
    calls: int
    input_tokens: int
    output_tokens: int
    longest_chain: int


def timed(*command: object) -> Cost:
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read())
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def play(program: Path, folder: Path, lakes: int, latency: float) -> Cost:
    command = [sys.executable, str(HERE / "mock_server.py"), "--latency", str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            brain = f"api = '{server.stdout.readline().strip()}', model = 'mock', price = {{ input = 1, output = 4 }}"
            study = folder.with_suffix(".toml")
            study.write_text(f"scenario = 'fishery'\nepisodes = {lakes}\nbrains.remote = {{ {brain} }}\n")
            return timed(program, "run", study, "--out", folder, "--budget", 10_000)
        finally:
            server.terminate()


def work(folder: Path) -> Work:
    """Requests are asked together, and so are reflections. Each turn of talk waits for the one before it."""
    calls = input_tokens = output_tokens = 0
    steps: dict[str, dict[tuple[int, str, int], int]] = defaultdict(dict)
    with (folder / "journal.jsonl").open() as lines:
        for line in (line for line in lines if line.startswith('{"reply"')):
            episode, position, month, reply = json.loads(line)["reply"]
            calls += 1
            input_tokens += reply["usage"]["input"]
            output_tokens += reply["usage"]["output"]
            step, own = (month, reply["name"], position if reply["name"] == "talk" else 0), steps[str(episode)]
            own[step] = max(own.get(step, 0), reply.get("attempt", 1))
    return Work(calls, input_tokens, output_tokens, max(sum(own.values()) for own in steps.values()))


def main(program: Path, scratch: Path) -> None:
    slow = scratch / "slow"
    cost, done = play(program, slow, LAKES, LATENCY), work(slow)
    chain = done.longest_chain * LATENCY
    print(f"{LAKES} lakes at {LATENCY * 1000:.0f} ms: {cost.seconds:.1f} s, {cost.seconds / chain:.3f} times the chain")
    print(f"longest chain: {done.longest_chain} calls, {chain:.1f} s")
    print(f"GovSim's chain: {GOVSIM_CALLS} calls, {GOVSIM_CALLS * LATENCY:.0f} s")
    per_lake = [count // LAKES for count in (done.calls, done.input_tokens, done.output_tokens)]
    print("a lake: {} calls, {} tokens in, {} tokens out".format(*per_lake))

    for lakes in (PAPER_LAKES, 10 * PAPER_LAKES):
        folder = scratch / f"lakes-{lakes}"
        costs = {"run": play(program, folder, lakes, 0.0), "resume": play(program, folder, lakes + 1, 0.0)}
        costs |= {verb: timed(program, verb, folder) for verb in ("report", "replay")}
        megabytes = (folder / "journal.jsonl").stat().st_size / 1e6
        calls = work(folder).calls * lakes // (lakes + 1)
        each = 1000 * costs["run"].cpu_seconds / calls
        print(f"{lakes} lakes at 0 ms: {calls} calls, {each:.3f} ms of CPU a call, a journal of {megabytes:.0f} MB")
        for verb, cost in costs.items():
            print(f"  {verb}: {cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "target/release/commonweal", Path(folder))
