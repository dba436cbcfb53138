#!/bin/bash
# Makes a Linux guest from Debian's kernel and BusyBox.
# shellcheck disable=SC2154 # set by common.bash and the caller

# Unpacks an x86 kernel, with what builds a module for it.
# fetch_guest_kernel TREE FLAVOUR
fetch_guest_kernel() {
  local image headers
  image=$(apt-cache depends "linux-image-$2" | awk '/Depends: linux-image/ {print $2}') ||
    cannot_run "apt offers no linux-image-$2"
  mapfile -t headers < <(apt-cache depends "${image/image/headers}" |
    awk '/Depends: linux-(headers|kbuild)/ {print $2}')
  rm -rf "$1.new"
  unpack_packages "$1.new" "$image" "${image/image/headers}" "${headers[@]}"
  mv "$1.new" "$1"
}

# Leaves vmlinuz and initrd.cpio in a folder. TREE holds an unpacked kernel, its headers, and build
# tools that run on this machine. The guest starts $guest_init, and has $guest_modules in /modules, the modules
# /hang.ko and /busy.ko, and whatever is already in $scratch/guest-files.
# make_guest FOLDER TREE BUSYBOX [MAKE_VARIABLE...]
make_guest() {
  local folder=$1 tree=$2 files=$scratch/guest-files module=$scratch/module kernels=("$2"/boot/vmlinuz-*)
  local release=${kernels[0]##*/vmlinuz-}
  mkdir -p "$folder" "$module" "$files"/{bin,dev,proc,tmp}
  copy_kernel "$files" "$tree" "$release" "${guest_modules[@]}"
  mv "$files/vmlinuz" "$folder/"
  cp "$here"/{hang,busy}.c "$module/"
  echo 'obj-m := hang.o busy.o' >"$module/Kbuild"
  # The Makefile of the kernel's own flavour would look for the common one in /usr/src.
  make -s -C "$tree/usr/src/linux-headers-$release" -f "$tree"/usr/src/linux-headers-*-common/Makefile \
    M="$module" CONFIG_DEBUG_INFO_BTF_MODULES= "${@:4}" modules >&2
  cp "$module"/*.ko "$files/"
  cp "$3" "$files/bin/busybox"
  install -m 755 "$guest_init" "$files/init"
  (cd "$files" && find . | cpio --quiet -o -H newc -R 0:0) >"$folder/initrd.cpio"
}
