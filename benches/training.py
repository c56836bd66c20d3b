"""Times `train` beside a PyTorch peer, and has PEFT score the adapter that it wrote. See docs/training.md.

The peer is run as `PEER MODEL_DIR --length 512 --batch 2 --steps N`, trains rank 32 on every linear layer, and prints
`tokens_per_s`, without its first step, and `peak_mib` as JSON. `examples/training_speed` times the same steps.
"""

import argparse
import json
import os
import random
import shutil
import sys
from pathlib import Path

from measure import ROOT, Finished, Setup, snapshot

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
STEPS = 5
PROMPT, OPTION = "The lake was shared by", " five fishers, who"
PEFT_SCORE = """
import json, sys, peft, torch, transformers
base, adapter, prompt, option = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(base)
model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
start, rest = tokenizer.encode(prompt), tokenizer.encode(option, add_special_tokens=False)
def score(model):
    logprobs = model(torch.tensor([start + rest])).logits[0, len(start) - 1 : -1].log_softmax(-1)
    return logprobs[range(len(rest)), rest].sum().item()
print(json.dumps({"base": score(model), "adapted": score(peft.PeftModel.from_pretrained(model, adapter))}))
"""


def train(setup: Setup, model: str, length: int, batch: int, steps: int) -> tuple[float, Finished]:
    data, out = setup.scratch / "documents.jsonl", setup.scratch / "trained"
    story = "The lake was shared by five fishers, who took {} tons in month {} and argued about it."
    data.write_text("".join(json.dumps({"text": story.format(n * 7 % 90, n % 12)}) + "\n" for n in range(2000)))
    shutil.rmtree(out, ignore_errors=True)
    tokens = (length - 1) * batch * steps
    options = ["--length", length, "--batch", batch, "--tokens", tokens]
    finished = setup.run(
        setup.programs / "commonweal", "train", "--model", model, "--data", data, "--out", out, *options
    )
    return tokens / finished.seconds, finished


def compare(setup: Setup, peer: Path, model: str) -> None:
    """Engines take turns, and each is credited with its best round and charged its highest peak."""
    # Random numbers, so that no two sequences start alike and share their work.
    data, draws = setup.scratch / "numbers.jsonl", random.Random(0)
    data.write_text(json.dumps({"text": " ".join(str(draws.random()) for _ in range(200 * STEPS))}))
    ours = [setup.programs / "examples/training_speed", snapshot(model), data, STEPS]
    commands: dict[str, list[object]] = {
        "PyTorch": [sys.executable, peer, snapshot(model), "--length", 512, "--batch", 2, "--steps", STEPS],
        "no dropout": [*ours, 0],
        "dropout 0.05": [*ours, 0.05],
    }
    rounds = [{name: setup.run(*command) for name, command in commands.items()} for _ in range(setup.rounds)]
    rates = {name: max(runs[name].records()[-1]["tokens_per_s"] for runs in rounds) for name in commands}
    for name, rate in rates.items():
        peak, ratio = max(runs[name].peak_bytes for runs in rounds) / 2**20, rate / rates["PyTorch"]
        print(f"{model}, {name}: {rate:.0f} tokens a second, {ratio:.2f}x, in {peak:,.0f} MiB", flush=True)


def check(setup: Setup, model: str) -> None:
    """Whole commands: an adapter for PEFT to score, and a long sequence."""
    rate, finished = train(setup, model, 512, 2, 12)
    print(f"12 steps with loading and saving: {rate:.0f} tokens a second in {finished.peak_bytes / 2**20:,.0f} MiB")
    adapter = setup.scratch / "trained"
    ask = ["ask", "--model", model, "--adapter", adapter, "--raw", "--json", "--option", OPTION, PROMPT]
    logprob = json.loads(setup.run(setup.programs / "commonweal", *ask).output)["options"][0]["logprob"]
    scores = setup.run(sys.executable, "-c", PEFT_SCORE, snapshot(model), adapter, PROMPT, OPTION).records()[-1]
    print(f"log-probability: ours {logprob:.3f}, PEFT in f32 {scores['adapted']:.3f}, no adapter {scores['base']:.3f}")

    rate, finished = train(setup, model, 4096, 1, 1)
    print(f"one sequence of 4,096 tokens: {rate:.0f} tokens a second in {finished.peak_bytes / 2**20:,.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="the peer script; without it, only the checks are run")
    parser.add_argument("--models", nargs="+", default=MODELS, help="hub names; the checks use the last")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--no-checks", action="store_true", help="only compare speeds")
    programs = "a folder with `commonweal` and `examples/training_speed`"
    parser.add_argument("--programs", type=Path, default=ROOT / "target/release", help=programs)
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/benches")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    setup = Setup(args.programs, Path(), Path(), args.scratch.resolve(), os.cpu_count() or 1, args.rounds)

    for model in args.models if args.peer else []:
        compare(setup, args.peer, model)
    if not args.no_checks:
        check(setup, args.models[-1])


if __name__ == "__main__":
    main()
