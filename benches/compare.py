"""Times commonweal beside llama.cpp, PyTorch and Mesa, and prints Markdown tables. See docs/performance.md.

Run it on an idle machine, with a Python that has torch, transformers, peft, gguf and sentencepiece (and mesa, for the
scripted lakes). Engines take turns, and each is credited with its best round and its best settings.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import lakes
import token_rates
from measure import ROOT, Setup, snapshot

TOKEN_WORK = {
    "prefill:512": ("Prefill, 512 tokens", 1.7),
    "prefill:2048": ("Prefill, 2,048 tokens", 1.7),
    "decode:1": ("Decode, one sequence", 0.95),
    "decode:16": ("Decode, 16 sequences", 2.0),
}
ALL_WORK = [*TOKEN_WORK, "lakes", "scripted"]
MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "135M", "1.7B")]


def table(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def verdict(ratio: float, target: float) -> tuple[str, str]:
    return f"{ratio:.2f}x", f"{target}x" + ("" if ratio >= target else ", **missed**")


def compare_tokens(setup: Setup, models: list[str], works: list[str]) -> None:
    table("Model", "Tokens a second", "commonweal", "llama.cpp", "PyTorch", "Ratio", "Target", "Peak MB", "Limit MB")
    for model in models:
        weights = sum(file.stat().st_size for file in snapshot(model).glob("*.safetensors"))
        for work in works:
            ours, llama, torch = [], [], []
            for _ in range(setup.rounds):
                ours.append(token_rates.commonweal(setup, model, work))
                llama.append(token_rates.llama_cpp(setup, model, work))
                torch.append(token_rates.pytorch(setup, model, work))
            rates = [max(run.rate for run in ours), max(llama), max(torch)]
            title, target = TOKEN_WORK[work]
            # The cache counts for what it used, which is stricter than its cap.
            limit = 1.25 * weights + min(run.cache_bytes for run in ours) + 200e6
            memory = [f"{size / 1e6:,.0f}" for size in (max(run.peak_bytes for run in ours), limit)]
            ratio = verdict(rates[0] / max(rates[1:]), target)
            row(model.split("/")[-1], title, *(f"{rate:,.1f}" for rate in rates), *ratio, *memory)


def compare_lakes(setup: Setup, model: str, months: int) -> None:
    run = lakes.play(setup, model, months)
    table("15 lakes with talk and one adapter seat", "Seconds", "Ratio", "Target")
    work = f"{len(run.questions):,} questions, {sum(q.reply_tokens for q in run.questions):,} reply tokens"
    row(f"commonweal: {work}, peak {run.peak_bytes / 1e6:,.0f} MB", f"{run.seconds:.1f}", "", "")
    for name, server in lakes.SERVERS.items():
        seconds = lakes.ask_llama_server(setup, model, run.questions, server)
        row(f"llama-server, {name}", f"{seconds:.1f}", *verdict(seconds / run.seconds, 2.0))


def compare_scripted(setup: Setup, mesa: Path) -> None:
    table("Scripted lakes", "commonweal, decisions a second", "Mesa", "Ratio", "Target", "Peak MB")
    for count in (10_000, 100_000):
        rounds = [(lakes.scripted(setup, count), lakes.mesa(setup, mesa, count)) for _ in range(setup.rounds)]
        ours, theirs = max(rate for (rate, _), _ in rounds), max(rate for _, rate in rounds)
        peak = max(peak for (_, peak), _ in rounds)
        row(f"{count:,}", f"{ours:,.0f}", f"{theirs:,.0f}", *verdict(ours / theirs, 2.0), f"{peak / 1e6:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-bin", type=Path, required=True, help="the programs of a native llama.cpp build")
    parser.add_argument("--llama-source", type=Path, required=True, help="its source, for the GGUF converters")
    parser.add_argument("--mesa", type=Path, help="a Mesa fishery; without one, the scripted lakes are left out")
    parser.add_argument("--models", nargs="+", default=MODELS, help="hub names; the lakes use the first")
    parser.add_argument("--work", nargs="+", choices=ALL_WORK, default=ALL_WORK)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--months", type=int, default=1, help="of the lakes with talk")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/benches", help="for GGUF files and runs")
    parser.add_argument("--programs", type=Path, help="a folder with `commonweal` and `examples/speed` already built")
    args = parser.parse_args()

    if not args.programs:
        build = ["cargo", "build", "--release", "--workspace", "--bin", "commonweal", "--example", "speed"]
        subprocess.run(build, cwd=ROOT, check=True, stdout=sys.stderr)
    args.scratch.mkdir(parents=True, exist_ok=True)
    programs = args.programs or ROOT / "target/release"
    setup = Setup(programs, args.llama_bin, args.llama_source, args.scratch.resolve(), args.threads, args.rounds)
    if works := [work for work in args.work if work in TOKEN_WORK]:
        compare_tokens(setup, args.models, works)
    if "lakes" in args.work:
        compare_lakes(setup, args.models[0], args.months)
    if "scripted" in args.work and args.mesa:
        compare_scripted(setup, args.mesa)


if __name__ == "__main__":
    main()
