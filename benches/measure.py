"""What the benchmarks share: where things are, and running a program under a clock."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Finished:
    output: str
    seconds: float
    peak_bytes: int

    def records(self) -> list[Any]:
        """The lines of output that are JSON objects."""
        return [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]


@dataclass
class Setup:
    programs: Path
    llama_bin: Path
    llama_source: Path
    scratch: Path
    threads: int
    rounds: int

    def run(self, *command: object) -> Finished:
        threads = dict.fromkeys(["RAYON_NUM_THREADS", "OMP_NUM_THREADS"], str(self.threads))
        words = [str(word) for word in command]
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(words, stdout=output, stderr=errors, env=os.environ | threads)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                sys.exit(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")
            return Finished(output.read(), seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))

    def pytorch(self, *arguments: object) -> Finished:
        return self.run(sys.executable, ROOT / "benches/pytorch_peer.py", *arguments)

    def gguf(self, model: str) -> Path:
        """The same bf16 weights, for llama.cpp."""
        path = self.scratch / f"{model.split('/')[-1]}.gguf"
        if not path.exists():
            converter = self.llama_source / "convert_hf_to_gguf.py"
            self.run(sys.executable, converter, snapshot(model), "--outtype", "bf16", "--outfile", path)
        return path


@cache
def snapshot(model: str) -> Path:
    # In a process of its own, since a child's peak memory starts from its parent's.
    fetch = "import sys, huggingface_hub as h; print(h.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:]))"
    return Path(
        subprocess.check_output([sys.executable, "-c", fetch, model, "*.json", "*.safetensors"], text=True).strip()
    )
