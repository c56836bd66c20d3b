"""Checks a GPU against the CPU, and times it beside PyTorch on a random-weight Qwen3. See docs/gpu.md.

It needs torch, transformers and peft, and no network. It exits with 1 if a check fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT, Setup
from token_rates import DECODE_CONTEXT, DECODE_STEPS

FAMILIES = ("llama", "llama3", "qwen2", "qwen3", "olmo2", "olmo3", "gptj")
# These are stored as f32 and f16, and so run and train in f32.
EXACT = ("olmo2", "gptj")
EXACT_LIMIT = 1e-3
BF16_LIMITS = {"log-probabilities": 0.3, "blocks": 0.05, "gradients": 0.15}
TRAINING_STEPS = 4
# As in models/examples/speed.rs, which needs each to be one token.
WORDS = (
    "lake fish boat net water month town market price share rule trust money food work day night rain "
    "wind stone tree road house door fire light salt bread field river hill bird"
)


@dataclass
class Size:
    vocabulary: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    works: tuple[str, ...] = ("prefill:512", "prefill:2048", "decode:1", "decode:16", "decode:64", "train:2048")


SIZES = {
    "tiny": Size(512, 32, 64, 2, 4, 2, 8, ("prefill:512", "decode:2", "train:128")),
    "0.6B": Size(151_936, 1024, 3072, 28, 16, 8, 128),
    "4B": Size(151_936, 2560, 9728, 36, 32, 8, 128),
}


def write_model(size: Size, folder: Path) -> None:
    import pytorch_peer
    import tokenizers
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([f" {WORDS}"], min_frequency=1, special_tokens=["<|end|>"], show_progress=False)
    config = transformers.Qwen3Config(
        vocab_size=size.vocabulary,
        hidden_size=size.width,
        intermediate_size=size.mlp_width,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
        num_key_value_heads=size.kv_heads,
        head_dim=size.head_width,
        tie_word_embeddings=True,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # The end token's logit is then 0, below the best of the others, so every reply runs to its limit.
    model.get_input_embeddings().weight.data[0] = 0
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    pytorch_peer.write_adapter(model, str(folder / "adapter"))


def check(setup: Setup, name: str, model: Path) -> bool:
    """Prints one row of errors, and tells whether all are within their limits."""
    with tempfile.TemporaryDirectory(dir=setup.scratch) as scratch:
        records = setup.run(setup.programs / "examples/device_check", "compare", model, scratch).records()
    cells, passed = [], True
    for record in records:
        what, precision = record["check"].split(", ")
        limit = EXACT_LIMIT if precision == "f32" or name in EXACT else BF16_LIMITS[what]
        error = float("nan") if record["error"] is None else record["error"]
        cells.append(f"{error:.1e}" if error <= limit else f"{error:.1e} FAILS {limit:g}")
        passed &= error <= limit
    if name == FAMILIES[0]:
        print_header("Largest error", *(record["check"] for record in records))
    print_row(name, *cells)
    return passed


def rates(setup: Setup, model: Path, work: str) -> tuple[float, float]:
    """Ours and PyTorch's, in tokens a second."""
    kind, count = work.split(":")
    sizes = {"prefill": [], "decode": [DECODE_CONTEXT, DECODE_STEPS], "train": [TRAINING_STEPS]}[kind]
    if kind == "train":
        with tempfile.TemporaryDirectory(dir=setup.scratch) as scratch:
            ours = setup.run(setup.programs / "examples/device_check", "train", model, scratch, count, *sizes)
    else:
        # Like the peer's, our prefill follows one of the same size.
        ours = setup.run(setup.programs / "examples/speed", model, *[work] * (2 if kind == "prefill" else 1))
    theirs = setup.pytorch(kind, model, count, *sizes)
    return ours.records()[-1]["tokens_per_second"], float(theirs.output.splitlines()[-1])


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N, metal:N, or candle-cpu to try this script")
    parser.add_argument("--size", choices=SIZES, default="0.6B", help="the shape of the random Qwen3")
    parser.add_argument("--programs", type=Path, help="a folder with examples/device_check and examples/speed, built")
    parser.add_argument("--only", choices=["check", "time"], help="do one half")
    args = parser.parse_args()
    kind = args.device.split(":")[0]
    peer_device = {"cuda": args.device, "metal": "mps", "candle-cpu": "cpu"}.get(kind)
    if peer_device is None:
        parser.error("--device must be cuda:N, metal:N or candle-cpu")
    os.environ.update(COMMONWEAL_DEVICE=args.device, PEER_DEVICE=peer_device)

    if args.programs is None:
        features = [] if kind == "candle-cpu" else ["--features", kind]
        build = ["cargo", "build", "--release", "--locked", "-p", "commonweal-models", "--examples", *features]
        subprocess.run(build, cwd=ROOT, check=True)
    programs = args.programs or ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
    for program in ("examples/device_check", "examples/speed"):
        if not (programs / program).is_file():
            parser.error(f"there is no {programs / program}")

    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(programs.resolve(), Path(), Path(), Path(scratch), os.cpu_count() or 1, 1)
        model, name = setup.scratch / "qwen3", f"Qwen3-{args.size}"
        print(f"{args.device} against the CPU, and beside PyTorch on {peer_device}")
        families = FAMILIES if args.only != "time" else ()
        passed = [check(setup, family, ROOT / "models/fixtures" / family) for family in families]
        write_model(SIZES[args.size], model)
        if args.only != "time":
            passed.append(check(setup, name, model))
        if args.only != "check":
            print_header(name, "Tokens a second", "PyTorch", "Ratio")
            for work in SIZES[args.size].works:
                ours, theirs = rates(setup, model, work)
                print_row(work, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}x")
    if not all(passed):
        sys.exit("a check failed")


if __name__ == "__main__":
    main()
