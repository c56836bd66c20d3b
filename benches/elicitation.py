"""Times the whole elicitation beside a peer script on transformers and on llama-server. See docs/elicitation.md.

The peer is run as `PEER transformers MODEL_DIR` or `PEER llama-server URL`, with `--iterations N --batch N`, and prints
`answers_per_s` as JSON. It keeps no state between iterations, so a few of them give its rate.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import lakes
from measure import ROOT, Setup, snapshot

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the peer script")
    parser.add_argument("--llama-bin", type=Path, required=True, help="the programs of a native llama.cpp build")
    parser.add_argument("--llama-source", type=Path, required=True, help="its source, for the GGUF converter")
    parser.add_argument("--peer-iterations", type=int, default=2)
    parser.add_argument("--programs", type=Path, default=ROOT / "target/release", help="a folder with `commonweal`")
    parser.add_argument("--scratch", type=Path, default=ROOT / "target/benches")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    setup = Setup(args.programs, args.llama_bin, args.llama_source, args.scratch.resolve(), os.cpu_count() or 1, 1)

    def play(name: str, chains: int, iterations: int) -> float:
        out = setup.scratch / name
        shutil.rmtree(out, ignore_errors=True)
        size = ["--episodes", chains, "--set", f"iterations={iterations}"]
        finished = setup.run(setup.programs / "commonweal", "run", "elicit", "--out", out, *size)
        rate = chains * iterations / finished.seconds
        print(f"{name}: {rate:.1f} answers a second, {finished.seconds:.0f} s, {finished.peak_bytes / 1e6:,.0f} MB")
        return rate

    snapshot(MODEL)
    # A model that answers 0 or 1 is then shown the same prompts again and again. First steps have no such luck.
    ours = [play("whole-study", 270, 30), play("first-steps", 1080, 1)]

    def compare(peer: str, target: object, batch: int) -> None:
        options = ["--iterations", args.peer_iterations, "--batch", batch]
        rate = setup.run(sys.executable, args.peer, peer, target, *options).records()[-1]["answers_per_s"]
        ratios = " and ".join(f"{own / rate:.2f}x" for own in ours)
        print(f"{peer}, batches of {batch}: {rate:.1f} answers a second; ratios {ratios}", flush=True)

    for batch in (8, 32):
        compare("transformers", snapshot(MODEL), batch)
    with lakes.llama_server(setup, MODEL, lakes.Server(8, pinned=False), with_adapter=False) as url:
        compare("llama-server", url, 8)


if __name__ == "__main__":
    main()
