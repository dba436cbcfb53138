#!/bin/bash
# What build-image and build-rpm share. Both take [OUTPUT_FOLDER STATIC_FOLDER...]. Sourcing this sets
# $output, $folders and $version, and makes $scratch, which goes at exit.
# shellcheck disable=SC2034 # used by those two
project=$(dirname "$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")")
version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" "$project/meson.build")
if (($# == 0)); then
  "$project/scripts/build-static"
  set -- "$project"/build-static{,/x86_64,/arm64}
fi
(($# > 1)) || { sed -n 's/^# usage/usage/p' "$0" >&2 && exit 2; }
for folder in "${@:2}"; do
  [[ -f $folder/kvmscope && -f $folder/NOTICES.txt ]] ||
    { echo "${0##*/}: $folder is not a folder that build-static has filled" >&2 && exit 1; }
done
mkdir -p "$1"
output=$(readlink -f "$1") folders=("${@:2}")
"$project/scripts/install-packages" package
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

is_for_arm64() { [[ $(readelf -h "$1/kvmscope") == *AArch64* ]]; }
