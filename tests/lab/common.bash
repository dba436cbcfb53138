#!/bin/bash
# What the labs share. Sourcing it makes $scratch, which goes at exit, as does a running $emulator.
PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck disable=SC2034 # used by the labs
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kvmscope-lab
scratch=$(mktemp -d)
emulator=
mismatches=0
trap '[[ -z $emulator ]] || kill "$emulator"; rm -rf "$scratch"' EXIT

say() { echo "${0##*/}: $1" >&2; }

cannot_run() {
  say "$1"
  exit 77
}

# Installs those that are missing, through sudo unless we are root.
install_packages() {
  local package missing=() as_root=()
  command -v apt-get >/dev/null || cannot_run "apt-get is not installed"
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get -qq update >&2 || say "some package lists could not be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    cannot_run "cannot install ${missing[*]}"
}

# Unpacks packages into a folder without installing them.
# unpack_packages TREE PACKAGE...
unpack_packages() {
  mkdir -p "$1"
  local downloads file
  downloads=$(mktemp -d -p "$scratch")
  (cd "$downloads" && apt-get -qq -o APT::Sandbox::User=root download "${@:2}") ||
    cannot_run "cannot download ${*:2}"
  for file in "$downloads"/*.deb; do dpkg -x "$file" "$1"; done
}

# Copies an unpacked kernel into FOLDER/vmlinuz and FOLDER/modules, which are numbered in the order
# in which they load.
# copy_kernel FOLDER TREE RELEASE MODULE...
copy_kernel() {
  local folder=$1 tree=$2 release=$3 module order=10
  [[ -e $tree/lib ]] || ln -s usr/lib "$tree/lib"
  depmod -b "$tree" "$release"
  mkdir -p "$folder/modules"
  for module in $(modprobe -d "$tree" -S "$release" --show-depends -a "${@:4}" |
    awk '/^insmod/ && !seen[$2]++ {print $2}'); do
    xz -dcf "$module" >"$folder/modules/$order.ko"
    order=$((order + 1))
  done
  cp "$tree/boot/vmlinuz-$release" "$folder/vmlinuz"
}

# fetch_kernel FOLDER PACKAGE MODULE...
fetch_kernel() {
  unpack_packages "$scratch/tree" "$2"
  copy_kernel "$1" "$scratch/tree" "${2#linux-image-}" "${@:3}"
}

# Leaves the x86 known_guest and guest.elf in the given folder.
build_guest() {
  as --32 "$here/guest.s" -o "$scratch/guest.o"
  ld -m elf_i386 -Ttext=0x1000 -e known "$scratch/guest.o" -o "$1/guest.elf"
  objcopy -O binary -j .text "$1/guest.elf" "$scratch/guest.bin"
  gcc -O2 -Wall -Wextra -Werror -static -pthread -Wa,-I"$scratch" "$here/known_guest.c" -o "$1/known_guest"
}

# The rest is for the labs that start from serial-init.

# Packs $scratch/initrd into $scratch/initrd.cpio, with standard input as the job.
pack_initrd() {
  mkdir -p "$scratch"/initrd/{dev,proc,sys,tmp,results}
  install -m 755 "$here/serial-init" "$scratch/initrd/init"
  cat >"$scratch/initrd/job"
  (cd "$scratch/initrd" && find . | cpio --quiet -o -H newc -R 0:0) >"$scratch/initrd.cpio"
}

# Runs an emulator that writes the serial port to $scratch/console, unpacks the job's files into
# $scratch/results, and prints its output.
# run_job SECONDS COMMAND...
run_job() {
  timeout -k 5 "$@" </dev/null >"$scratch/emulator.log" 2>&1 &
  emulator=$!
  wait "$emulator" || true
  emulator=
  if ! grep -qs '^results end' "$scratch/console"; then
    tail -n 30 "$scratch/emulator.log" "$scratch/console" | cat -v >&2 || true
    say "FAILED: the job did not finish within $1 s, or the kernel stopped"
    exit 125
  fi
  tr -d '\r' <"$scratch/console" | sed '0,/results begin$/d; /^results end/,$d' | base64 -d | tar -xzC "$scratch"
  cat "$scratch/results/output"
  echo
  if [[ $(<"$scratch/results/status") != 0 ]]; then
    say "FAILED: a command in the lab exited with $(<"$scratch/results/status")"
    exit 1
  fi
}

# Compares a value in results/NAME.json with an extended regular expression. In the jq filter,
# row(KEY) is the row with that key.
# expect NAME FILTER WANTED
expect() {
  local found
  # shellcheck disable=SC2016 # jq's variable
  found=$(jq -r 'def row($key): .rows[] | select(.key[] == $key); '"$2" "$scratch/results/$1.json") ||
    found="an error"
  if [[ $found =~ ^($3)$ ]]; then
    echo "ok        $1: $2 is $found"
  else
    echo "MISMATCH  $1: $2 is ${found:-missing}, but should be $3"
    mismatches=$((mismatches + 1))
  fi
}

# expect_counts NAME KEY=COUNT...
expect_counts() {
  local pair
  for pair in "${@:2}"; do expect "$1" "row(\"${pair%=*}\").count" "${pair#*=}"; done
}

# For the output of two tops that ran at once, in PATH.tracefs and PATH.bpf.
# compare_collectors PATH
compare_collectors() { "$here/compare-collectors" "$1.tracefs" "$1.bpf" || mismatches=$((mismatches + 1)); }

verdict() {
  if ((mismatches > 0)); then
    echo "${0##*/}: FAILED $mismatches of its checks"
    exit 1
  fi
  echo "${0##*/}: passed in $SECONDS s"
}
