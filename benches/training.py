"""Times `train` beside a PyTorch peer, and has PEFT score the adapter that it wrote. See docs/training.md.

The peer is run as `PEER MODEL_DIR --length 512 --batch 2 --steps N`, trains rank 32 on every linear layer, and prints
`tokens_per_s`, without its first step, and `peak_mib` as JSON. Our rate is that of the whole command, loading included.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from measure import ROOT, Finished, Setup, snapshot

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the peer script")
    parser.add_argument("--programs", type=Path, default=ROOT / "target/release", help="a folder with `commonweal`")
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/benches")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    setup = Setup(args.programs, Path(), Path(), args.scratch.resolve(), os.cpu_count() or 1, 1)

    for model in ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"):
        options = ["--length", 512, "--batch", 2, "--steps", 5]
        peer = setup.run(sys.executable, args.peer, snapshot(model), *options).records()[-1]
        rate, finished = train(setup, model, 512, 2, 12)
        ours, theirs = f"{rate:.0f} tokens a second in {finished.peak_bytes / 2**20:,.0f} MiB", peer["tokens_per_s"]
        print(f"{model}: {ours}; peer {theirs:.0f} in {peer['peak_mib']:,} MiB; ratio {rate / theirs:.2f}x", flush=True)

    adapter = setup.scratch / "trained"
    ask = ["ask", "--model", model, "--adapter", adapter, "--raw", "--json", "--option", OPTION, PROMPT]
    logprob = json.loads(setup.run(setup.programs / "commonweal", *ask).output)["options"][0]["logprob"]
    scores = setup.run(sys.executable, "-c", PEFT_SCORE, snapshot(model), adapter, PROMPT, OPTION).records()[-1]
    print(f"log-probability: ours {logprob:.3f}, PEFT in f32 {scores['adapted']:.3f}, no adapter {scores['base']:.3f}")

    rate, finished = train(setup, model, 4096, 1, 1)
    print(f"one sequence of 4,096 tokens: {rate:.0f} tokens a second in {finished.peak_bytes / 2**20:,.0f} MiB")


if __name__ == "__main__":
    main()
