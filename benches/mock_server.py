"""An OpenAI-compatible server on loopback that plays the fishery after a fixed delay. It prints its URL."""

import argparse
import asyncio
import json
import random
import re
import zlib
from typing import Any

SENTENCE = "we all keep the lake alive by taking ten tons each month so that it grows back for next season"
WORDS = SENTENCE.split()
SPEAKERS = re.compile(r"\nnext: .*\(one of: (.*), nobody\)")


def reply(prompt: str, draw: random.Random, chars: int) -> str:
    """No lake collapses and no meeting ends early, so every chain of calls is as long as it can be."""

    def prose(length: int) -> str:
        return " ".join(draw.choices(WORDS, k=length // 5))

    if speakers := SPEAKERS.search(prompt):
        return f"say: {prose(chars)}\nnext: {draw.choice(speakers[1].split(', '))}"
    if "\nplan:" in prompt:
        return f"note: {prose(chars // 2)}\nplan: {prose(chars // 2)}\nlimit: 10"
    return f"{prose(chars)}\nAnswer: {draw.randint(6, 10)}"


def completion(body: bytes, chars: int) -> dict[str, Any]:
    prompt = "\n".join(message["content"] for message in json.loads(body)["messages"])
    text = reply(prompt, random.Random(zlib.crc32(body)), chars)
    usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(text) // 4}
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}


async def serve(latency: float, chars: int) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while length := re.search(rb"content-length: (\d+)", (await reader.readuntil(b"\r\n\r\n")).lower()):
                body = json.dumps(completion(await reader.readexactly(int(length[1])), chars)).encode()
                await asyncio.sleep(latency)
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds before each reply")
    parser.add_argument("--chars", type=int, default=500, help="the length of a reply")
    arguments = parser.parse_args()
    asyncio.run(serve(arguments.latency, arguments.chars))
