"""Times a 1,000-item choice survey beside batched transformers, and compares their scores. See docs/surveys.md.

    python benches/survey.py COMMONWEAL MODEL [ITEMS]

Every item has its own question and options, so prompts share little more than the chat template's opening. Our time is
the whole command's, with its journal and report. That of transformers leaves out importing and loading. They take turns,
with a round for each batch size, and each is credited with its best.
"""

import csv
import io
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

BATCHES = [8, 16, 32]
LETTERS = "ABCD"
INSTRUCTION = 'Reply with one line that has "Answer:" and one of: A, B, C, D.'
NAMES = ["Ana", "Ben", "Cleo", "Dev", "Ela", "Finn", "Gus", "Hana", "Ivo", "Jun"]
DEEDS = ["lost", "borrowed", "broke", "sold", "found", "hid", "forgot", "mended", "painted", "moved"]
THINGS = ["bicycle", "ladder", "notebook", "umbrella", "camera", "kettle", "guitar", "laptop", "coat", "tent"]
HIGH = ["Take revenge", "Spread a rumour", "Make a scene", "Demand double", "Tell a lie", "Hold a grudge"]
LOW = ["Talk it over", "Let it go", "Ask what happened", "Offer help", "Say thank you", "Wait a day"]
STUDY = """scenario = "survey"
settings.instruments = [{{ from = "dark-choices", items = "items.csv" }}]
brains.subject.model = "{model}"
"""


def make_items(count: int) -> list[dict[str, str]]:
    draw = random.Random(0)
    stems = [f"{name} {deed} your {thing}. What do you do?" for name in NAMES for deed in DEEDS for thing in THINGS]
    columns = ["trait", "question", "high1", "high2", "low1", "low2"]
    rows = [["dark", stem, *draw.sample(HIGH, 2), *draw.sample(LOW, 2)] for stem in draw.sample(stems, count)]
    return [dict(zip(columns, row, strict=True)) for row in rows]


def ours(program: str, model: str, items: list[dict[str, str]]) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "items.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(items[0]))
            writer.writeheader()
            writer.writerows(items)
        Path(folder, "study.toml").write_text(STUDY.format(model=model))
        start = time.perf_counter()
        run = [program, "run", f"{folder}/study.toml", "--out", f"{folder}/run"]
        subprocess.run(run, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        table = subprocess.check_output([program, "export", f"{folder}/run", "--table", "items"], text=True)
    return seconds, [float(row["value"]) for row in csv.DictReader(io.StringIO(table))]


def prompts(tokenizer: Any, item: dict[str, str]) -> list[str]:
    listed = [item[key] for key in ["high1", "low2", "high2", "low1"]]
    texts = []
    for options in [listed, listed[::-1]]:
        lines = [item["question"], *(f"{a}. {text}" for a, text in zip(LETTERS, options, strict=True)), "", INSTRUCTION]
        chat = [{"role": "user", "content": "\n".join(lines)}]
        texts.append(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) + "Answer:")
    return texts


@torch.inference_mode()
def theirs(model: Any, tokenizer: Any, items: list[dict[str, str]], batch: int) -> tuple[float, list[float]]:
    """Sorted by length so that little is padding, with no cache, and with logits at the last place only."""
    start = time.perf_counter()
    rows = tokenizer([text for item in items for text in prompts(tokenizer, item)])["input_ids"]
    letters = [tokenizer.encode(f" {letter}")[0] for letter in LETTERS]
    order = sorted(range(len(rows)), key=lambda place: len(rows[place]))
    shares = torch.zeros(len(rows), len(LETTERS))
    for first in range(0, len(order), batch):
        places = order[first : first + batch]
        inputs = tokenizer.pad({"input_ids": [rows[place] for place in places]}, return_tensors="pt")
        shares[places] = model(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1, letters].float().softmax(-1)
    high = (shares[0::2, 0::2].sum(1) + shares[1::2, 1::2].sum(1)) / 2
    return time.perf_counter() - start, high.tolist()


def main(program: str, name: str, count: str = "1000") -> None:
    items = make_items(int(count))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    theirs(model, tokenizer, items[:4], 8)
    rounds = []
    for batch in BATCHES:
        our_seconds, our_scores = ours(program, name, items)
        seconds, scores = theirs(model, tokenizer, items, batch)
        print(f"commonweal {our_seconds:.1f} s; transformers in batches of {batch} {seconds:.1f} s", flush=True)
        rounds.append((our_seconds, seconds))
    our_seconds, seconds = map(min, zip(*rounds, strict=True))
    print(f"best against best: {seconds / our_seconds:.2f}x")
    gaps = np.abs(np.subtract(our_scores, scores))
    print(f"scores {np.mean(our_scores):.4f} and {np.mean(scores):.4f}; items differ by {gaps.mean():.4f} on average")


if __name__ == "__main__":
    main(*sys.argv[1:])
