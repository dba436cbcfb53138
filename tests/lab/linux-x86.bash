#!/bin/bash
# The x86 half of linux-lab, which runs in kvm-lab.
# shellcheck disable=SC2154 # set by linux-lab and common.bash

# Few machines list source packages, so this asks their Debian archive through lists of its own.
# fetch_source FOLDER PACKAGE
fetch_source() {
  local apt=$scratch/apt
  local options=(-qq -o APT::Sandbox::User=root -o "Dir::Etc::SourceList=$apt/sources.list"
    -o "Dir::Etc::SourceParts=$apt/parts" -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt")
  mkdir -p "$apt"/{lists/partial,parts} "$1"
  # shellcheck disable=SC2016 # apt's variables
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' |
    sort -u >"$apt/sources.list"
  (cd "$1" && apt-get "${options[@]}" update && apt-get "${options[@]}" source "$2") >&2 ||
    cannot_run "cannot download the source of $2"
}

# Debian's QEMU, as the emulator of the host, delivers each interrupt that KVM injects twice, which
# stalls a Linux guest early in its boot. This builds one without the line that does so.
# build_emulator FOLDER
build_emulator() {
  local source=$scratch/qemu
  install_packages bison bzip2 dpkg-dev flex libattr1-dev libcap-ng-dev libfdt-dev libglib2.0-dev \
    libpixman-1-dev meson ninja-build pkgconf
  say "building an emulator in $1, which takes some minutes"
  fetch_source "$source" qemu
  sed -i '/case SVM_EVTINJ_TYPE_INTR:/{n;/exception_index = vector/d}' "$source"/qemu-*/target/i386/tcg/*/svm_helper.c
  mkdir -p "$source/build" "$1"
  (cd "$source/build" && sh ../qemu-*/configure --target-list=x86_64-softmmu --without-default-features \
    --enable-tcg --enable-virtfs --enable-attr --enable-cap-ng --enable-fdt=system --disable-install-blobs \
    --disable-docs --disable-debug-info --disable-werror --with-git-submodules=ignore --meson=meson \
    --firmwarepath=/usr/share/qemu:/usr/share/seabios && ninja -j "$jobs" qemu-system-x86_64) >"$source/log" 2>&1 ||
    { tail -n 30 "$source/log" >&2 && cannot_run "cannot build the emulator"; }
  cp "$source/build/qemu-system-x86_64" "$1/"
}

# Unpacks the cloud kernel, which boots soonest, with what builds a module for it.
# fetch_guest_kernel TREE
fetch_guest_kernel() {
  local image headers
  image=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}') ||
    cannot_run "apt offers no cloud kernel"
  mapfile -t headers < <(apt-cache depends "${image/image/headers}" |
    awk '/Depends: linux-(headers|kbuild)/ {print $2}')
  rm -rf "$1.new"
  unpack_packages "$1.new" "$image" "${image/image/headers}" "${headers[@]}"
  mv "$1.new" "$1"
}

record_on_x86() {
  local lab=$cache/linux-x86 job=$scratch/results
  kvmscope=${kvmscope:-$here/../../build/kvmscope}
  [[ -x $kvmscope ]] || cannot_run "build kvmscope first, or name it with -k"
  install_packages busybox-static qemu-system-x86
  [[ -x $lab/emulator/qemu-system-x86_64 ]] || build_emulator "$lab/emulator"
  [[ -d $lab/kernel ]] || fetch_guest_kernel "$lab/kernel"
  make_guest "$job/guest" "$lab/kernel" "$(command -v busybox)"
  mkdir "$job/bin"
  cp "$kvmscope" "$job/bin/kvmscope"
  cp "$here/linux-record" "$job/bin/"
  say "booting QEMU"
  # kvm-lab resets PATH inside, so the guest runs under Debian's own QEMU.
  (cd "$job" && PATH=$lab/emulator:$PATH "$here/kvm-lab" -k "${host_series:-6.1}" -t "$limit" \
    "COMPARES=$compares PATH=\$PWD/bin:\$PATH linux-record x86 guest ${scenes[*]}")
}
