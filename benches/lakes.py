"""Whole fisheries through the command line, and the same work on llama-server and on Mesa."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import Finished, Setup, snapshot

LAKES = 15
SEATS = 5
TEMPERATURE = 0.7
SLOT_TOKENS = 2048
TALKING_STUDY = """
scenario = "fishery"
seed = 7
episodes = {lakes}
settings = {{ months = {months}, talk_turns = 3, reasoning_words = 25, talk_words = 20, note_words = 12 }}
brains.base = {{ model = '{model}', temperature = {temperature} }}
brains.adapted = {{ model = '{model}', temperature = {temperature}, adapter = '{adapter}' }}
conditions.one-adapter.seats = ["base", "base", "base", "base", "adapted"]
"""
SCRIPTED_STUDY = """
scenario = "fishery"
episodes = {lakes}
settings = {{ months = 12, talk = false, reflect = false }}
brains.careful.script = "sustainable"
conditions.careful.seats = ["careful", "careful", "careful", "careful", "careful"]
"""


@dataclass
class Server:
    """One way to set up llama-server. Its prompt cache is on in all of them."""

    slots: int
    # Whether each seat keeps to one slot; otherwise the server picks the slot with the most similar prompt.
    pinned: bool
    flash_attention: str = "on"


SERVERS = {
    "a slot for each seat": Server(LAKES * SEATS, pinned=True),
    "16 shared slots": Server(16, pinned=False),
}


@dataclass
class Question:
    lake: int
    position: int
    name: str
    seat: int
    messages: list[dict[str, str]]
    prompt_tokens: int
    reply_tokens: int


@dataclass
class Played:
    seconds: float
    peak_bytes: int
    questions: list[Question]


def run_study(setup: Setup, name: str, study: str) -> tuple[Finished, Path]:
    file, out = setup.scratch / f"{name}.toml", setup.scratch / name
    file.write_text(study)
    shutil.rmtree(out, ignore_errors=True)
    return setup.run(setup.programs / "commonweal", "run", file, "--out", out), out


def adapter(setup: Setup, model: str) -> Path:
    """A PEFT folder, which also holds the same adapter for llama.cpp."""
    folder = setup.scratch / f"{model.split('/')[-1]}-adapter"
    if not (folder / "adapter.gguf").exists():
        setup.pytorch("adapter", snapshot(model), folder)
        options = ["--base", snapshot(model), "--outtype", "bf16", "--outfile", folder / "adapter.gguf"]
        setup.run(sys.executable, setup.llama_source / "convert_lora_to_gguf.py", folder, *options)
    return folder


def play(setup: Setup, model: str, months: int) -> Played:
    """The time is the whole command's, with loading the model and printing the report."""
    study = TALKING_STUDY.format(
        lakes=LAKES, months=months, model=snapshot(model), adapter=adapter(setup, model), temperature=TEMPERATURE
    )
    finished, out = run_study(setup, "lakes", study)
    return Played(finished.seconds, finished.peak_bytes, list(read_questions(out / "journal.jsonl")))


def read_questions(journal: Path) -> Iterator[Question]:
    texts, instructions = {}, {}
    for line in map(json.loads, journal.read_text().splitlines()[1:]):
        match line:
            case {"text": [number, text]}:
                texts[number] = text
            case {"shape": [number, _, instruction]}:
                instructions[number] = instruction
            case {"reply": [[_, _, lake], position, _, reply]}:
                messages = [
                    {"role": role, "content": "\n".join(texts[n] for n in ids)} for role, ids in reply["prompt"]
                ]
                if instruction := instructions[reply["shape"]]:
                    messages[-1]["content"] += f"\n\n{instruction}"
                if "complaint" in reply:
                    sys.exit("a question was asked again, which this benchmark cannot repeat on llama-server")
                usage = reply["usage"]
                yield Question(
                    lake - 1, position, reply["name"], reply["seat"], messages, usage["input"], usage["output"]
                )


def waves(questions: list[Question]) -> list[list[Question]]:
    """One lake's questions, grouped as they were asked: together where nothing happened between them."""
    groups: list[list[Question]] = []
    for question in sorted(questions, key=lambda question: question.position):
        if groups and (groups[-1][-1].name, groups[-1][-1].position + 1) == (question.name, question.position):
            groups[-1].append(question)
        else:
            groups.append([question])
    return groups


def post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


@contextmanager
def llama_server(setup: Setup, model: str, server: Server, with_adapter: bool = True) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [setup.llama_bin / "llama-server", "-m", setup.gguf(model), "--host", "127.0.0.1", "--port", port]
    command += ["--lora", adapter(setup, model) / "adapter.gguf"] if with_adapter else []
    command += ["-t", setup.threads, "-fa", server.flash_attention]
    command += ["-np", server.slots, "-c", server.slots * SLOT_TOKENS, "--threads-http", LAKES * SEATS + 1]
    # A seat's own slot already holds its prefix, so copying it out and back would only cost time.
    command += ["--cache-ram", 0] if server.pinned else []
    url = f"http://127.0.0.1:{port}"
    with (setup.scratch / "llama-server.log").open("w") as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
    try:
        while True:
            try:
                post(f"{url}/completion", {"prompt": "Ready?", "n_predict": 1})
                break
            except OSError:
                if process.poll() is not None:
                    sys.exit(f"llama-server stopped: see {log.name}")
                time.sleep(0.2)
        yield url
    finally:
        process.terminate()
        process.wait()


def ask_llama_server(setup: Setup, model: str, questions: list[Question], server: Server) -> float:
    """The seconds to answer the same prompts at the same lengths, with all lakes at once. Loading is not counted."""
    with llama_server(setup, model, server) as url:
        prompts = {id(q): post(f"{url}/apply-template", {"messages": q.messages})["prompt"] for q in questions}

        def ask(question: Question) -> None:
            body = {
                "prompt": prompts[id(question)],
                "n_predict": question.reply_tokens,
                "ignore_eos": True,
                "temperature": TEMPERATURE,
                "lora": [{"id": 0, "scale": float(question.seat == SEATS - 1)}],
                "id_slot": question.lake * SEATS + question.seat if server.pinned else -1,
            }
            reply = post(f"{url}/completion", body)
            sizes = reply["tokens_evaluated"], reply["tokens_predicted"]
            if sizes != (question.prompt_tokens, question.reply_tokens):
                raise RuntimeError(f"llama-server read and wrote {sizes} tokens for {question}")

        def play_lake(lake: int) -> None:
            with ThreadPoolExecutor(SEATS) as seats:
                for wave in waves([question for question in questions if question.lake == lake]):
                    list(seats.map(ask, wave))

        start = time.perf_counter()
        with ThreadPoolExecutor(LAKES) as pool:
            list(pool.map(play_lake, range(LAKES)))
        return time.perf_counter() - start


def scripted(setup: Setup, lakes: int) -> tuple[float, int]:
    """Decisions a second over the whole command, and its peak memory."""
    finished, out = run_study(setup, "scripted", SCRIPTED_STUDY.format(lakes=lakes))
    with (out / "journal.jsonl").open("rb") as journal:
        decisions = sum(line.startswith(b'{"reply"') for line in journal)
    shutil.rmtree(out)
    if decisions != lakes * 12 * SEATS:
        sys.exit(f"{lakes} lakes made {decisions} decisions")
    return decisions / finished.seconds, finished.peak_bytes


def mesa(setup: Setup, script: Path, lakes: int) -> float:
    """`script OUT.csv LAKES` plays five sustainable fishers for 12 months, and prints `decisions_per_s` as JSON."""
    return float(setup.run(sys.executable, script, setup.scratch / "mesa.csv", lakes).records()[-1]["decisions_per_s"])
