"""Prefill and decoding on each engine, in tokens a second. Work is `prefill:TOKENS` or `decode:SEQUENCES`."""

import json
from dataclasses import dataclass

from measure import Setup, snapshot

# As in models/examples/speed.rs.
DECODE_CONTEXT = 512
DECODE_STEPS = 64


@dataclass
class Ours:
    rate: float
    peak_bytes: int
    cache_bytes: int


def commonweal(setup: Setup, model: str, work: str) -> Ours:
    kind, count = work.split(":")
    command: list[object] = [setup.programs / "examples/speed", snapshot(model), work]
    if kind == "prefill":
        # Like the peers' prefills, ours follows one of the same size, whose memory it takes over.
        config = json.loads((snapshot(model) / "config.json").read_text())
        key_width = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
        token_bytes = 2 * 2 * key_width * config["num_hidden_layers"]
        command = ["env", f"CACHE_BYTES={(int(count) + 128) * token_bytes}", *command, work]
    finished = setup.run(*command)
    last = finished.records()[-1]
    return Ours(last["tokens_per_second"], finished.peak_bytes, last["peak_cache_bytes"])


def llama_cpp(setup: Setup, model: str, work: str) -> float:
    """The better of flash attention on and off."""
    kind, count = work.split(":")
    common = ["-m", setup.gguf(model), "-t", setup.threads]
    if kind == "prefill" or count == "1":
        size = ["-p", count, "-n", 0] if kind == "prefill" else ["-p", 0, "-d", DECODE_CONTEXT, "-n", DECODE_STEPS]
        finished = setup.run(setup.llama_bin / "llama-bench", *common, *size, "-fa", "on,off", "-r", 1, "-o", "jsonl")
        return max(float(record["avg_ts"]) for record in finished.records())
    # One prompt is computed and copied to every sequence, which shortens only the part that is not timed.
    slots = int(count) * (DECODE_CONTEXT + 4 * DECODE_STEPS)
    size = ["-c", slots, "-npp", DECODE_CONTEXT, "-ntg", DECODE_STEPS, "-npl", count, "-pps", "-no-kvu"]
    command = [setup.llama_bin / "llama-batched-bench", *common, *size, "--output-format", "jsonl"]
    return max(float(setup.run(*command, "-fa", flash).records()[-1]["speed_tg"]) for flash in ("on", "off"))


def pytorch(setup: Setup, model: str, work: str) -> float:
    kind, count = work.split(":")
    sizes = [count] if kind == "prefill" else [count, DECODE_CONTEXT, DECODE_STEPS]
    return float(setup.pytorch(kind, snapshot(model), *sizes).output.splitlines()[-1])
