#!/bin/bash
# Sourced by the scripts that make packages, which set `build` first.
umask 022
checkout=$(dirname "${BASH_SOURCE[0]}")/..
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Sets version, architecture (as Debian names it), processor (as uname does), strip, and for a cross build sysroot.
# shellcheck source=/dev/null
source "${build:?}/target.sh"
# One date for every file, so that the same build gives the same package.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$checkout" log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

archive() {
	tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" "$@"
}

# usage: add_shared_files PREFIX
add_shared_files() {
	install -D -t "$1/share/kernlight/slurm" "$checkout/deploy/slurm/task-prolog"
	install -D -m 644 -t "$1/share/doc/kernlight" "$checkout/README.md"
	install -D -m 644 -t "$1/share/doc/kernlight/docs" "$checkout"/docs/*.{md,png}
	install -D -m 644 -t "$1/share/doc/kernlight/docs/reference" "$checkout"/docs/reference/*.md
}
