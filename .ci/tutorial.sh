#!/usr/bin/env bash
# The crate that `new` makes passes its own tests, and then those of the tutorial's code.
set -euo pipefail
cd "$(dirname "$0")/.."
crate=target/outage
in_crate() { cargo "$1" --manifest-path $crate/Cargo.toml --target-dir target --no-default-features "${@:2}"; }

rm -rf $crate
cargo run -q --locked --no-default-features -- new $crate
cp Cargo.lock $crate/
in_crate test

# A block whose fence names a file is the next part of that file.
awk -v crate=$crate '/^```/ { file = $2; next } file { print > (crate "/" file) }' docs/tutorial.md
INSTA_UPDATE=always in_crate test
in_crate run -q -- run $crate/study.toml --out $crate/runs/coin | grep restored
