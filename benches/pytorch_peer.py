"""The parts of the benchmarks that need PyTorch, in bf16. The timings print tokens a second.

pytorch_peer.py prefill MODEL TOKENS
pytorch_peer.py decode MODEL SEQUENCES CONTEXT STEPS
pytorch_peer.py train MODEL TOKENS STEPS
pytorch_peer.py adapter MODEL FOLDER

`PEER_DEVICE` names PyTorch's device, which is otherwise the CPU.
"""

import os
import sys
import time
from typing import Any

import torch
import transformers

DEVICE = torch.device(os.environ.get("PEER_DEVICE", "cpu"))


def clock() -> float:
    """The time, once all queued work is done."""
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize(DEVICE)
    return time.perf_counter()


def prefill(model: Any, tokens: int) -> float:
    prompt = torch.randint(model.config.vocab_size, (1, tokens))
    model(prompt, logits_to_keep=1)
    start = clock()
    model(prompt, logits_to_keep=1)
    return tokens / (clock() - start)


def decode(model: Any, sequences: int, context: int, steps: int) -> float:
    cache = model(torch.randint(model.config.vocab_size, (1, context)), logits_to_keep=1).past_key_values
    cache.batch_repeat_interleave(sequences)

    def step(tokens: torch.Tensor) -> torch.Tensor:
        return model(tokens, past_key_values=cache).logits.argmax(-1)

    tokens = step(torch.randint(model.config.vocab_size, (sequences, 1)))
    start = clock()
    for _ in range(steps):
        tokens = step(tokens)
    return sequences * steps / (clock() - start)


def train(model: Any, tokens: int, steps: int) -> float:
    """Our default recipe on one sequence a step, without the first step. Blocks are recomputed, as ours are on a GPU."""
    import peft

    model.gradient_checkpointing_enable({"use_reentrant": False})
    config = peft.LoraConfig(r=32, lora_alpha=64, lora_dropout=0.05, target_modules="all-linear", task_type="CAUSAL_LM")
    adapted = peft.get_peft_model(model, config).train()
    weights = [weight for weight in adapted.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=3e-4, weight_decay=0)
    text = torch.randint(model.config.vocab_size, (1, tokens))
    marks = []
    for _ in range(steps + 1):
        adapted(text, labels=text, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        marks.append(clock())
    return (tokens - 1) * steps / (marks[-1] - marks[0])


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
    if DEVICE.type != "cpu":
        model.to(DEVICE)
        torch.set_default_device(DEVICE)
    if work == "train":
        print(train(model, *sizes))
        return
    with torch.inference_mode():
        print(prefill(model, *sizes) if work == "prefill" else decode(model, *sizes))


if __name__ == "__main__":
    main(*sys.argv[1:])
