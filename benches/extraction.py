"""Times `commonweal vector` beside batched transformers on the built-in trust stories, and compares their vectors.

    python benches/extraction.py COMMONWEAL MODEL

Our time is the whole command's. That of transformers leaves out importing and loading.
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


def main(program: str, name: str) -> None:
    stories = tomllib.loads((ROOT / "contrasts/trust-stories.toml").read_text())["stories"]
    rows = [(text.format(a="Katherine", b="Alice"), int("+" in label)) for label in stories for text in stories[label]]
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "stories.csv"), Path(folder, "vector.safetensors")
        with data.open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        start = time.perf_counter()
        subprocess.run([program, "vector", "--model", name, "--data", data, "--out", out], check=True)
        print(f"commonweal: {len(rows)} texts in {time.perf_counter() - start:.1f} s", flush=True)
        ours = load_file(out)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right")
    for dtype in [torch.bfloat16, torch.float32]:
        model = transformers.AutoModel.from_pretrained(name, dtype=dtype)
        with torch.inference_mode():
            mean_difference(model, tokenizer, rows[:8])
            start = time.perf_counter()
            theirs = mean_difference(model, tokenizer, rows)
        seconds = time.perf_counter() - start
        least = min(float(torch.cosine_similarity(row, ours[f"direction.{b}"], 0)) for b, row in enumerate(theirs))
        print(f"transformers, {dtype}: {seconds:.1f} s; least cosine with ours {least:.4f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
