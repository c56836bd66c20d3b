"""Times `commonweal vector` beside batched transformers on the built-in trust stories, and compares their vectors.

    python benches/extraction.py COMMONWEAL MODEL

Each is credited with its best round. The time of transformers leaves out importing and loading; ours is the whole
command's, less that of the same command on two one-word texts.
"""

import csv
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

import torch
import transformers
from measure import ROOT
from safetensors.torch import load_file

BATCH = 32
ROUNDS = 4


def mean_difference(model: Any, tokenizer: Any, rows: list[tuple[str, int]]) -> torch.Tensor:
    """Sorted by length so that little is padding, and without the head. The last block is left out: it is normed."""
    rows = sorted(rows, key=lambda row: len(tokenizer(row[0])["input_ids"]))
    pooled = []
    for first in range(0, len(rows), BATCH):
        batch = tokenizer([text for text, _ in rows[first : first + BATCH]], padding=True, return_tensors="pt")
        states = model(**batch, output_hidden_states=True, use_cache=False).hidden_states[1:-1]
        weights = batch["attention_mask"] / batch["attention_mask"].sum(1, keepdim=True)
        pooled.append(torch.stack([(weights[:, None] @ state.float())[:, 0] for state in states], 1))
    means, is_positive = torch.cat(pooled), torch.tensor([label == 1 for _, label in rows])
    return means[is_positive].mean(0) - means[~is_positive].mean(0)


def run_ours(program: str, name: str, rows: list[tuple[str, int]]) -> tuple[float, dict[str, torch.Tensor]]:
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "stories.csv"), Path(folder, "vector.safetensors")
        with data.open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        start = time.perf_counter()
        subprocess.run([program, "vector", "--model", name, "--data", data, "--out", out], check=True)
        return time.perf_counter() - start, load_file(out)


def main(program: str, name: str) -> None:
    stories = tomllib.loads((ROOT / "contrasts/trust-stories.toml").read_text())["stories"]
    rows = [(text.format(a="Katherine", b="Alice"), int("+" in label)) for label in stories for text in stories[label]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right")
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.bfloat16)
    times = []
    with torch.inference_mode():
        mean_difference(model, tokenizer, rows[:8])
        for _ in range(ROUNDS):
            loading, _ = run_ours(program, name, [("Yes", 1), ("No", 0)])
            whole, ours = run_ours(program, name, rows)
            start = time.perf_counter()
            mean_difference(model, tokenizer, rows)
            times.append((loading, whole, time.perf_counter() - start))
        exact = mean_difference(transformers.AutoModel.from_pretrained(name, dtype=torch.float32), tokenizer, rows)
    loading, whole, peer = map(min, zip(*times, strict=True))
    print(f"{len(rows)} texts: commonweal {whole - loading:.2f} s, and {loading:.2f} s of loading")
    print(
        f"transformers in bf16: {peer:.2f} s; ratio {peer / (whole - loading):.2f}x, or {peer / whole:.2f}x with loading"
    )
    least = min(float(torch.cosine_similarity(row, ours[f"direction.{b}"], 0)) for b, row in enumerate(exact))
    print(f"least cosine with transformers in f32: {least:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
