#!/usr/bin/env bash
# Installs llama.cpp's server and a small chat model into DIR, and prints the variables that the tests need.
# Needs micromamba. Usage: set -a; eval "$(.ci/llama-server.sh DIR)"; set +a
set -euo pipefail
mkdir -p "${1:?usage: llama-server.sh DIR}"
dir=$(realpath "$1")
server=$dir/env/bin/llama-server
gguf=$dir/smollm2-135m-instruct.gguf

# Standard output is kept for the two variables, and each step is marked done only once it has ended.
{
    if [[ ! -e $dir/env/installed ]]; then
        rm -rf "$dir/env"
        micromamba create --quiet --yes --prefix "$dir/env" --channel conda-forge 'llama.cpp=*=cpu*' python=3.12 pip
        "$dir/env/bin/pip" install --quiet --root-user-action ignore gguf huggingface_hub ml_dtypes safetensors
        touch "$dir/env/installed"
    fi
    if [[ ! -e $gguf ]]; then
        "$dir/env/bin/python" "$(dirname "$0")/../agents/tests/api/make_gguf.py" \
            HuggingFaceTB/SmolLM2-135M-Instruct "$gguf.part"
        mv "$gguf.part" "$gguf"
    fi
} >&2

printf 'LLAMA_SERVER=%q\nLLAMA_GGUF=%q\n' "$server" "$gguf"
