#!/usr/bin/env bash
# Installs the course's cugrade into the folder that you name, or else into ~/.local/bin.
set -euo pipefail

version="@VERSION@"
# Each line has a processor, the oldest glibc that will do, a SHA-256, and a file or an address.
builds="@BUILDS@"
# If no build suits, one is made from a packed file with this SHA-256, or from this commit of a URL.
source_place="@SOURCE@"
source_pin="@SOURCE_PIN@"
rust="@RUST@"

target=${1:-$HOME/.local/bin}
here=$(dirname "${BASH_SOURCE[0]}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
    exit 3
}

is_at_least() {
    printf '%s\n' "$2" "$1" | sort -C -V
}

unpack() {
    local place=$1 sha256=$2 pack=$here/$1
    if [[ $place == *://* ]]; then
        pack=$work/download
        curl --fail --silent --show-error --location --retry 3 --output "$pack" "$place" ||
            fail "cannot download $place" "check the network, and then tell the course staff"
    fi
    [[ -f $pack && $(sha256sum <"$pack") == "$sha256  -" ]] ||
        fail "$place is not the file that the course chose" "get the course's folder again, or tell its staff"
    tar -xzf "$pack" --no-same-owner -C "$work"
}

# What is built stays in cugrade's cache, since building takes minutes.
build_from_source() {
    local root=${CUGRADE_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/cugrade}/built/$source_pin
    program=$root/bin/cugrade
    [[ ! -x $program ]] || return 0
    if ! is_at_least "$(cargo --version 2>/dev/null | cut -d ' ' -f 2)" "$rust"; then
        command -v rustup >/dev/null ||
            fail "cugrade has to be built for this machine, which takes Rust $rust" "install rustup, and run this again"
        rustup toolchain install --profile minimal "$rust"
        export RUSTUP_TOOLCHAIN=$rust
    fi
    if [[ $source_place == *://* ]]; then
        git clone --quiet --no-checkout -- "$source_place" "$work/source" ||
            fail "cannot download $source_place" "check the network, and then tell the course staff"
        git -C "$work/source" checkout --quiet --detach "$source_pin" ||
            fail "$source_place has lost the commit that the course chose" "tell the course staff"
    else
        unpack "$source_place" "$source_pin"
    fi
    cargo install --locked --path "$work/source" --root "$root"
}

[[ $(uname -s) == Linux ]] ||
    fail "cugrade runs only on Linux" "use the course's dev container, or WSL 2 on Windows"
processor=$(uname -m)
glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null || echo 'glibc 0')
glibc=${glibc#glibc }

program=
while read -r built_for oldest sha256 place; do
    if [[ -z $program && $built_for == "$processor" ]] && is_at_least "$glibc" "$oldest"; then
        unpack "$place" "$sha256"
        program=$work/cugrade
    fi
done <<<"$builds"
if [[ -z $program ]]; then
    [[ -n $source_place ]] ||
        fail "the course has no cugrade for $processor with glibc $glibc" \
            "send the course staff this message; they can add one with --cugrade-source or --cugrade-binary"
    build_from_source
fi

install -D -m 755 "$program" "$target/cugrade"
[[ $("$target/cugrade" --version) == "cugrade $version" ]] ||
    fail "$target/cugrade does not run here as cugrade $version" "send the course staff this message"
echo "Installed $target/cugrade."
[[ :$PATH: == *:"$target":* ]] || printf 'To use it in this terminal, run: export PATH=%q:"%s"\n' "$target" "\$PATH"
