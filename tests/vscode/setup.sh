#!/bin/sh
# Puts code-server, and the extension as it is now, into the folder given.
# Needs micromamba, Node 20 or later and the network.
set -eu

folder=${1:?usage: setup.sh FOLDER}
extension=$(dirname "$0")/../../examples/editors/vscode
mkdir -p "$folder/extension"

if [ ! -x "$folder/server/bin/code-server" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install code-server, and is not on the PATH" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$folder/server" -c conda-forge code-server=4.114
fi

# It is built in a copy, so that the checkout gains no files.
cp "$extension"/*.js "$extension/package.json" "$extension/.npmrc" "$folder/extension"
cd "$folder/extension"
npm install --no-audit --no-fund
npm run package -- --out ../playbookc.vsix
