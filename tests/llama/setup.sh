#!/bin/sh
# Puts a llama.cpp server and a tiny model into the folder given. Finished steps are skipped.
# Needs micromamba, the network and about 1.5 GB of disk.
set -eu

folder=${1:?usage: setup.sh FOLDER}
here=$(dirname "$0")
mkdir -p "$folder"

if [ ! -e "$folder/server/.installed" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install llama.cpp, and is not on the PATH" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$folder/server" -c conda-forge 'llama.cpp=9222=cpu*'
    touch "$folder/server/.installed"
fi

if [ ! -e "$folder/model.gguf" ]; then
    "${PYTHON:-python3}" -m venv "$folder/converter"
    "$folder/converter/bin/pip" install --quiet gguf==0.19.0 huggingface_hub
    "$folder/converter/bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
        config.json tokenizer.json tokenizer_config.json model.safetensors \
        --local-dir "$folder/weights"
    "$folder/converter/bin/python" "$here/convert.py" "$folder/weights" "$folder/model.part"
    mv "$folder/model.part" "$folder/model.gguf"
fi
