#!/bin/bash
# The x86 half of linux-lab, which runs in kvm-lab.
# shellcheck disable=SC2154 # set by linux-lab and common.bash
# shellcheck source-path=SCRIPTDIR source=emulator.bash
source "$here/emulator.bash"

record_on_x86() {
  local lab=$cache/linux-x86 job=$scratch/results
  kvmscope=${kvmscope:-$here/../../build/kvmscope}
  [[ -x $kvmscope ]] || cannot_run "build kvmscope first, or name it with -k"
  install_packages busybox-static qemu-system-x86
  use_patched_emulator
  # The cloud flavour boots soonest.
  [[ -d $lab/kernel ]] || fetch_guest_kernel "$lab/kernel" cloud-amd64
  make_guest "$job/guest" "$lab/kernel" "$(command -v busybox)"
  mkdir "$job/bin"
  cp "$kvmscope" "$job/bin/kvmscope"
  cp "$here/linux-record" "$job/bin/"
  say "booting QEMU"
  # kvm-lab resets PATH inside, so the guest runs under Debian's own QEMU.
  (cd "$job" && "$here/kvm-lab" -k "${host_series:-6.1}" -t "$limit" \
    "COMPARES=$compares PATH=\$PWD/bin:\$PATH linux-record x86 guest ${scenes[*]}")
}
