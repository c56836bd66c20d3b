"""The parts of the benchmarks that need PyTorch, in bf16. The timings print tokens a second.

pytorch_peer.py prefill MODEL TOKENS
pytorch_peer.py decode MODEL SEQUENCES CONTEXT STEPS
pytorch_peer.py adapter MODEL FOLDER
"""

import sys
import time
from typing import Any

import torch
import transformers


def prefill(model: Any, tokens: int) -> float:
    prompt = torch.randint(model.config.vocab_size, (1, tokens))
    model(prompt, logits_to_keep=1)
    start = time.perf_counter()
    model(prompt, logits_to_keep=1)
    return tokens / (time.perf_counter() - start)


def decode(model: Any, sequences: int, context: int, steps: int) -> float:
    cache = model(torch.randint(model.config.vocab_size, (1, context)), logits_to_keep=1).past_key_values
    cache.batch_repeat_interleave(sequences)

    def step(tokens: torch.Tensor) -> torch.Tensor:
        return model(tokens, past_key_values=cache).logits.argmax(-1)

    tokens = step(torch.randint(model.config.vocab_size, (sequences, 1)))
    start = time.perf_counter()
    for _ in range(steps):
        tokens = step(tokens)
    return sequences * steps / (time.perf_counter() - start)


def write_adapter(model: Any, folder: str) -> None:
    """Rank 8 on every linear module: random, and weak enough to leave the model fluent."""
    import peft

    adapted = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules="all-linear", task_type="CAUSAL_LM"))
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.01)
    adapted.save_pretrained(folder)


def main(work: str, folder: str, *arguments: str) -> None:
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    if work == "adapter":
        write_adapter(model, *arguments)
        return
    sizes = [int(size) for size in arguments]
    with torch.inference_mode():
        print(prefill(model, *sizes) if work == "prefill" else decode(model, *sizes))


if __name__ == "__main__":
    main(*sys.argv[1:])
