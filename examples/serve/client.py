"""Uses every part of `commonweal serve` through the `openai` package, and checks that the parts agree.

python examples/serve/client.py http://127.0.0.1:8000/v1
"""

import sys
from typing import Any

import openai


def check_chat(client: openai.OpenAI, model: str) -> None:
    request: dict[str, Any] = {
        "model": model,
        "messages": [{"role": "user", "content": "Write a short sentence about a café."}],
        "max_completion_tokens": 24,
        "seed": 1,
    }
    whole = client.chat.completions.create(**request, n=2, logprobs=True, top_logprobs=3)
    for choice in whole.choices:
        assert choice.logprobs and choice.logprobs.content
        assert all(len(token.top_logprobs) == 3 and token.logprob <= 0 for token in choice.logprobs.content)
        print(f"  chat: {choice.message.content!r}")

    chunks = list(client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    text = "".join(choice.delta.content for chunk in chunks for choice in chunk.choices)
    assert text == whole.choices[0].message.content
    assert whole.usage and chunks[-1].usage.prompt_tokens == whole.usage.prompt_tokens

    stop = text[len(text) // 2 :][:3]
    stopped = client.chat.completions.create(**request, stop=stop).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (text.split(stop)[0], "stop")

    try:
        client.chat.completions.create(**request, presence_penalty=1)
    except openai.BadRequestError as refusal:
        assert refusal.param == "presence_penalty"
    else:
        raise AssertionError("an unsupported parameter was accepted")


def check_completions(client: openai.OpenAI, model: str) -> None:
    prompt = "The capital of France is"
    echoed = client.completions.create(model=model, prompt=prompt, max_tokens=4, temperature=0, echo=True, logprobs=1)
    choice = echoed.choices[0]
    assert echoed.usage and choice.logprobs and choice.logprobs.token_logprobs
    assert prompt in choice.text and len(choice.logprobs.token_logprobs) == echoed.usage.total_tokens
    print(f"  completion: {choice.text!r}")

    chunks = client.completions.create(model=model, prompt=prompt, max_tokens=4, temperature=0, stream=True)
    assert choice.text.endswith(prompt + "".join(chunk.choices[0].text for chunk in chunks))


def main() -> None:
    client = openai.OpenAI(base_url=sys.argv[1], api_key="unused", max_retries=0)
    for model in client.models.list():
        print(model.id)
        check_chat(client, model.id)
        check_completions(client, model.id)
    print("All agree.")


if __name__ == "__main__":
    main()
