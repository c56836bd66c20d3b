"""Times our capture beside batched transformers on the built-in trust stories, and compares their vectors.

    python benches/extraction.py PROGRAMS MODEL

PROGRAMS is a folder with `commonweal` and `examples/extraction_speed`. Engines take turns, and each is credited with its
best round, on a model that is loaded and warm. Our whole command is timed too.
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
ROUNDS = 3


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


def run_ours(programs: Path, name: str, rows: list[tuple[str, int]]) -> tuple[float, float, dict[str, torch.Tensor]]:
    """The seconds of the capture alone and of the whole command, and the vector."""
    with tempfile.TemporaryDirectory() as folder:
        texts, data, out = (Path(folder, file) for file in ("stories.txt", "stories.csv", "vector.safetensors"))
        texts.write_text("\n".join(text for text, _ in rows))
        with data.open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        capture = float(subprocess.check_output([programs / "examples/extraction_speed", name, texts]))
        start = time.perf_counter()
        subprocess.run([programs / "commonweal", "vector", "--model", name, "--data", data, "--out", out], check=True)
        return capture, time.perf_counter() - start, load_file(out)


def main(programs: str, name: str) -> None:
    stories = tomllib.loads((ROOT / "contrasts/trust-stories.toml").read_text())["stories"]
    rows = [(text.format(a="Katherine", b="Alice"), int("+" in label)) for label in stories for text in stories[label]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right")
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.bfloat16)
    times = []
    with torch.inference_mode():
        mean_difference(model, tokenizer, rows[:8])
        for _ in range(ROUNDS):
            capture, whole, ours = run_ours(Path(programs), name, rows)
            start = time.perf_counter()
            mean_difference(model, tokenizer, rows)
            times.append((capture, whole, time.perf_counter() - start))
        exact = mean_difference(transformers.AutoModel.from_pretrained(name, dtype=torch.float32), tokenizer, rows)
    capture, whole, peer = map(min, zip(*times, strict=True))
    print(f"{len(rows)} texts: transformers in bf16 {peer:.2f} s; commonweal {capture:.2f} s, {peer / capture:.2f}x")
    print(f"the whole command, with loading: {whole:.2f} s, {peer / whole:.2f}x")
    least = min(float(torch.cosine_similarity(row, ours[f"direction.{b}"], 0)) for b, row in enumerate(exact))
    print(f"least cosine with transformers in f32: {least:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
