"""Times every command, and the library call behind it, on a small input and on ten times as much.

    cargo build --release --bin commonweal --example library_calls
    python benches/commands.py [--programs target/release] [--only WORD]...

Seconds are user plus system time on one thread, the least of the rounds. Brains are scripts, or a tiny random model,
so that what is timed is the framework and not a model's arithmetic. A growth well above 10 is a fault.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT

MODEL = ROOT / "models/fixtures/llama"
WORDS = "the a we they lake fish trust share month took kept broke promise neighbour winter market gave never"


@dataclass
class Case:
    name: str
    size: str
    words: list[object]
    has_library_call: bool = True
    # What it writes, which is removed before each round so that it does not resume.
    writes: str = "out"
    client: Callable[[str], None] | None = None


def sentence(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS.split(), k=words)).capitalize() + "."


def write(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def pasture(name: str, episodes: int = 1, months: int = 20, seats: int = 7, more: str = "") -> str:
    """Herders with aims, talk, sanctions and a newcomer, who never quite ruin their pasture."""
    settings = f"months = {months}, group_size = {seats}, capacity = {200 * seats}, newcomer_month = 3"
    return write(
        f"{name}.toml",
        f"""scenario = "pasture"
episodes = {episodes}
settings = {{ {settings}, aims = true, sanctions = true, growth = 3 }}
brains.calm = {{ script = "aiming", greed = 0.02, excess = 1 }}
brains.keen = {{ script = "aiming", greed = 0.3, excess = 2 }}
conditions.calm.seats = {json.dumps(["calm"] * seats)}
conditions.mixed.seats = {json.dumps(["keen"] + ["calm"] * (seats - 1))}
{more}""",
    )


def govsim_log(name: str, chance: random.Random) -> str:
    rows: list[dict[str, object]] = []
    for month in range(12):
        catches = [chance.randint(5, 10) for _ in range(5)]
        pool = {"resource_in_pool_before_harvesting": 100, "resource_in_pool_after_harvesting": 100 - sum(catches)}
        for seat, catch in enumerate(catches):
            taken = {"wanted_resource": catch, "resource_collected": catch}
            rows.append({"action": "harvesting", "agent_id": f"persona_{seat}", "round": month} | pool | taken)
        for seat, speaker in enumerate(["John", "Kate", "Jack", "Emma", "Luke"]):
            said = {"agent_name": speaker, "utterance": sentence(chance, 50)}
            rows.append({"action": "utterance", "agent_id": f"persona_{seat}", "round": month} | said)
    return write(name, json.dumps(rows))


def table(name: str, header: list[str], rows: list[list[object]]) -> str:
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return name


def game_cases(scale: int) -> Iterator[Case]:
    """A run is played into the folder that the cases after it read."""
    sweep = f"sweep.sanction_fine = {list(range(1000, 1000 + 10 * scale))}"
    shapes = {
        "episodes": (40, pasture("episodes", episodes=20 * scale)),
        "months": (400, pasture("months", months=400 * scale)),
        "seats": (50, pasture("seats", seats=50 * scale)),
        "conditions": (20, pasture("conditions", episodes=2, more=sweep)),
    }
    for shape, (count, study) in shapes.items():
        size = f"{count} {shape}"
        yield Case("run", size, ["run", study, "--out", shape], writes=shape)
        yield Case("report", size, ["report", shape])
    yield Case("run --dry-run", "20 conditions", ["run", "conditions.toml", "--dry-run"])
    yield Case("replay", "40 episodes", ["replay", "episodes"])
    yield Case("fork", "40 episodes", ["fork", "episodes", "--at", 9, "--seat", "Kate=keen", "--out", "out"])
    yield Case("show", "40 episodes", ["show", "episodes"])
    yield Case("export", "40 episodes", ["export", "episodes", "--table", "answers"])
    study = 'scenario = "elicit"\nbrains.b = { script = "bayesian", prior = [[3, 5]], reports = "sample" }\n'
    yield Case(
        "run", "180 chains of `elicit`", ["run", write("e.toml", f"episodes = {180 * scale}\n{study}"), "--out", "out"]
    )


def text_cases(scale: int, chance: random.Random) -> Iterator[Case]:
    logs = [govsim_log(f"log-{number}.json", chance) for number in range(200 * scale)]
    yield Case("import govsim", "200 logs", ["import", "govsim", "--out", "out", *logs])
    study = write("c.toml", f'scenario = "corpus"\nepisodes = {300 * scale}\nbrains.writer.script = "composer"')
    yield Case("run", "300 sets of `corpus`", ["run", study, "--out", "corpus"], writes="corpus")
    words: list[object] = ["corpus", "write", "corpus", "--world", "antisocial", "--out", "documents"]
    yield Case("corpus write", "300 sets", words, writes="documents")
    lines = [json.dumps({"text": sentence(chance, 300)}) for _ in range(300 * scale)]
    mixed = ["documents/antisocial.train.jsonl", "--background", write("web.jsonl", "\n".join(lines)), "--share", 0.05]
    yield Case("corpus mix", "300 texts", ["corpus", "mix", *mixed, "--model", MODEL, "--out", "out/mixed.jsonl"])
    data = write("data.jsonl", "\n".join(lines[: 10 * scale]))
    yield Case("train", "10 texts", ["train", "--model", MODEL, "--data", data, "--out", "adapter"], writes="adapter")


def model_cases(scale: int, chance: random.Random) -> Iterator[Case]:
    tiny, model = f"brains.tiny.model = '{MODEL}'\n", ["--model", MODEL]
    yield Case("ask", "200 words", ["ask", *model, "--raw", "--option", "Yes", sentence(chance, 200 * scale)])
    items = table("items.csv", ["text", "scale"], [[sentence(chance, 9), f"s{k % 5}"] for k in range(40 * scale)])
    survey = f'scenario = "survey"\nsettings.instruments = [{{ from = "likert", items = "{items}" }}]\n{tiny}'
    yield Case("run", "40 items of `survey`", ["run", write("s.toml", survey), "--out", "out"])
    talk = f'scenario = "fishery"\nepisodes = {scale}\nsettings.months = 8\nbrains.b.script = "sustainable"\n{tiny}'
    talk += 'conditions.c.seats = ["b", "b", "b", "b", "b"]'
    yield Case("", "", ["run", write("t.toml", talk), "--out", "talk"], writes="talk")
    yield Case("judge", "8 months", ["judge", "talk", "--study", "t.toml", "--brain", "tiny"], writes="talk/judges")

    rows: list[list[object]] = [[sentence(chance, 12), k % 2, k // 2 % 2] for k in range(200 * scale)]
    texts = ["--data", table("texts.csv", ["text", "label", "negated"], rows)]
    yield Case("vector", "200 texts", ["vector", *model, *texts, "--out", "v.safetensors"], False)
    yield Case("probe truth", "200 texts", ["probe", "truth", *model, *texts], False)
    drift = ["--vector", "v.safetensors", "--adapter", MODEL / "adapter"]
    yield Case("probe drift", "200 texts", ["probe", "drift", *model, *texts, *drift], False)
    labels = tomllib.loads((ROOT / "contrasts/trust-stories.toml").read_text())["stories"]
    lists = [f'"{label}" = {json.dumps([sentence(chance, 12) for _ in range(3 * scale)])}' for label in labels]
    stories = write("stories.toml", "\n".join(["[stories]", *lists]))
    yield Case("probe trust-models", "3 stories a side", ["probe", "trust-models", *model, "--data", stories], False)

    def client(address: str) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for number in range(20 * scale):
            messages = [{"role": "user", "content": sentence(random.Random(number), 30)}]
            body = json.dumps({"model": "tiny", "messages": messages, "max_tokens": 16}).encode()
            request = urllib.request.Request(f"{address}/chat/completions", body, {"Content-Type": "application/json"})
            direct.open(request).read()

    yield Case("serve", "20 requests", ["serve", "t.toml", "--port", 0], False, client=client)


def cases(scale: int) -> Iterator[Case]:
    chance = random.Random(1)
    yield from game_cases(scale)
    yield from text_cases(scale, chance)
    yield from model_cases(scale, chance)
    for name in ["studies", "instruments", "completions bash", "new out"] if scale == 1 else []:
        yield Case(name.split()[0], "", [*name.split()], False)


def cpu_seconds(program: Path, case: Case) -> float:
    shutil.rmtree(case.writes, ignore_errors=True)
    words, one_thread = [str(word) for word in [program, *case.words]], os.environ | {"RAYON_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+") as errors:
        output = subprocess.PIPE if case.client else subprocess.DEVNULL
        process = subprocess.Popen(words, stdout=output, stderr=errors, env=one_thread, text=True)
        if case.client and process.stdout:
            try:
                case.client(process.stdout.readline().strip())
            finally:
                os.kill(process.pid, 15)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and not case.client:
            errors.seek(0)
            sys.exit(f"{' '.join(words)[:300]} failed:\n{errors.read()[-2000:]}")
    return usage.ru_utime + usage.ru_stime


def columns(times: list[float]) -> list[str]:
    growth = [f"{times[1] / times[0]:.1f}"] if len(times) == 2 else []
    return ([f"{seconds:.2f}" for seconds in times] + growth + ["-"] * 3)[:3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=Path, default=ROOT / "target/release")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--only", action="append", help="time only cases with this word; each needs those that it reads"
    )
    parser.add_argument("--scratch", type=Path, help="keep the inputs and outputs here")
    options = parser.parse_args()
    programs = [options.programs.resolve() / name for name in ["commonweal", "examples/library_calls"]]
    times: dict[tuple[str, str], tuple[list[float], list[float]]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.scratch or Path(temporary)).resolve()
        for scale in [1, 10]:
            (scratch / str(scale)).mkdir(parents=True, exist_ok=True)
            os.chdir(scratch / str(scale))
            for case in cases(scale):
                if options.only and case.name and not any(word in f"{case.name} {case.size}" for word in options.only):
                    continue
                own = times.setdefault((case.name, case.size), ([], []))
                # The command comes last, since later cases read what it writes.
                for side in [1, 0] if case.has_library_call and programs[1].exists() else [0]:
                    own[side].append(min(cpu_seconds(programs[side], case) for _ in range(options.rounds)))
                print(case.name, case.size, f"x{scale}", *(f"{side[-1]:.2f}" for side in own if side), file=sys.stderr)
        os.chdir(ROOT)
    print(
        "| Command | Small input | Small | Ten times | Growth | Library, small | Ten times | Growth |\n"
        + "|---" * 8
        + "|"
    )
    for (name, size), (command, library) in times.items():
        if name:
            print("|", " | ".join([f"`{name}`", size or "-", *columns(command), *columns(library)]), "|")


if __name__ == "__main__":
    main()
