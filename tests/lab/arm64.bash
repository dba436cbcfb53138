#!/bin/bash
# What the arm64 labs share: a Debian root, a cross build of kvmscope, and the emulated host.
# shellcheck disable=SC2154 # set by common.bash
project=$(readlink -f "$here/../..")
# The root must be of this machine's release, to suit the cross compiler's C and C++ libraries.
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
packages=(busybox-static libstdc++6 linux-image-cloud-arm64
  libcli11-dev libelf-dev libfmt-dev liblzma-dev libtraceevent-dev
  libutf8proc-dev libzstd-dev libzydis-dev nlohmann-json3-dev zlib1g-dev)
# The checksums give a new root to a new list of packages, and a build folder to each checkout.
checksum() { cksum <<<"$1" | cut -d ' ' -f 1; }
lab=$cache/arm64-$suite-$(checksum "${packages[*]}")
root=$lab/root
build=$lab/build-$(checksum "$project")

# Only unpacks the packages, so no arm64 program has to run here.
# make_root FOLDER PACKAGE...
make_root() {
  local folder=$1 link
  say "making an arm64 root in $folder"
  rm -rf "$folder.new"
  mkdir -p "$folder.new"
  mmdebstrap --quiet --variant=extract --arch=arm64 --include="${*:2}" "$suite" - </dev/null |
    tar -xC "$folder.new" --exclude=./dev || cannot_run "mmdebstrap failed"
  # The linker would follow an absolute link out of the root.
  find "$folder.new" -lname '/*' -name '*.so*' | while read -r link; do
    ln -sfnr "$folder.new$(readlink "$link")" "$link"
  done
  mv "$folder.new" "$folder"
}

# Installs the tools and makes $root.
prepare_arm64() {
  [[ $(uname -m) == x86_64 ]] || cannot_run "the lab cross-builds from x86-64"
  install_packages cpio g++-aarch64-linux-gnu meson mmdebstrap ninja-build pkgconf qemu-system-arm
  [[ -d $root ]] || make_root "$root" "${packages[@]}"
}

configure() {
  local options=(-Doptimization=0 -Ddebug=false -Dctf=disabled) log
  cat >"$lab/cross.ini" <<CONFIG
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot=$root']
cpp = ['aarch64-linux-gnu-g++', '--sysroot=$root']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkgconf'

[properties]
sys_root = '$root'
pkg_config_libdir = ['$root/usr/lib/aarch64-linux-gnu/pkgconfig', '$root/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
CONFIG
  log=$(meson setup "$build" "$project" --cross-file "$lab/cross.ini" "${options[@]}" 2>&1) ||
    { echo "$log" >&2 && return 1; }
}

# Leaves $build/kvmscope.
# cross_build JOBS
cross_build() {
  local quiet=()
  say "building in $build"
  [[ -f $build/build.ninja ]] || configure
  [[ -t 2 ]] || quiet=(--quiet)
  ninja -C "$build" -j "$1" "${quiet[@]}" kvmscope >&2
}

# Like ldd, which cannot read another architecture's programs.
# copy_libraries ROOT FILE
copy_libraries() {
  local name file
  for name in $(aarch64-linux-gnu-readelf -d "$2" | awk -F '[][]' '/\(NEEDED\)/ {print $2}'); do
    [[ ! -e $scratch/initrd/lib/$name ]] || continue
    file=$1/usr/lib/aarch64-linux-gnu/$name
    [[ -e $file ]] || file=$1/lib/aarch64-linux-gnu/$name
    install "$file" "$scratch/initrd/lib/"
    copy_libraries "$1" "$file"
  done
}

# Puts a program into the lab's /bin, beside busybox, with its libraries from ROOT.
# add_program ROOT FILE [NAME]
add_program() {
  mkdir -p "$scratch"/initrd/{bin,lib}
  find "$root" -type f -path '*/bin/busybox' -exec cp {} "$scratch/initrd/bin/" ';'
  cp "$2" "$scratch/initrd/bin/${3:-}"
  copy_libraries "$1" "$2"
}

# Runs the job that pack_initrd packed. KVM is built into this kernel, and needs only to start at EL2.
# boot_arm64 SECONDS [QEMU_OPTION...]
boot_arm64() {
  say "booting QEMU"
  run_job "$1" qemu-system-aarch64 -M virt,virtualization=on,gic-version=3 -cpu cortex-a57 \
    -accel tcg,thread=single -smp 2 -m 1G -display none -serial "file:$scratch/console" -monitor none \
    -nic none -no-reboot -kernel "$root"/boot/vmlinuz-* -initrd "$scratch/initrd.cpio" \
    -append 'console=ttyAMA0 quiet panic=-1 mitigations=off cryptomgr.notests' "${@:2}"
}
