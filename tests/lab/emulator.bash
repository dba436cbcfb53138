#!/bin/bash
# Builds the emulator in which the lab can host a Linux guest, and which has the fair clock.
# shellcheck disable=SC2154 # set by common.bash

# Few machines list source packages, so this asks their Debian archive through lists of its own.
# fetch_source FOLDER PACKAGE
fetch_source() {
  local apt=$scratch/apt
  local apt_options=(-qq -o APT::Sandbox::User=root -o "Dir::Etc::SourceList=$apt/sources.list"
    -o "Dir::Etc::SourceParts=$apt/parts" -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt")
  mkdir -p "$apt"/{lists/partial,parts} "$1"
  # shellcheck disable=SC2016 # apt's variables
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' |
    sort -u >"$apt/sources.list"
  (cd "$1" && apt-get "${apt_options[@]}" update && apt-get "${apt_options[@]}" source "$2") >/dev/null ||
    cannot_run "cannot download the source of $2"
}

# edit FILE SED_SCRIPT
edit() {
  sed -i.before "$2" "$1"
  ! cmp -s "$1" "$1.before" || cannot_run "$1 in this version of QEMU is not as expected"
}

# Runs in QEMU's source folder.
patch_emulator() {
  # QEMU delivers each interrupt that KVM injects twice, which stalls a Linux guest early in its boot.
  edit target/i386/tcg/*/svm_helper.c '/case SVM_EVTINJ_TYPE_INTR:/{n;/exception_index = vector/d}'
  # It computes the flags after CMPXCHG16B from stale state. If a turn ends there, the direction flag can come out
  # set, and the kernel's next copy overwrites other memory.
  edit target/i386/tcg/translate.c '/case 1: .. CMPXCHG8, CMPXCHG16/a gen_update_cc_op(s);'
  cp "$here/fair_clock.h" accel/tcg/
  # shellcheck disable=SC2016 # sed's last line
  edit accel/tcg/tcg-accel-ops-icount.c '$a #include "hw/boards.h"\n#include "sysemu/cpus.h"\n#include "fair_clock.h"'
  edit include/qemu/main-loop.h '/^int qemu_init_main_loop/i int64_t fair_clock_budget(void); void fair_clock_hold(int);\
    bool fair_clock_is_held(void); bool fair_clock_lets_run(CPUState*);'
  edit accel/tcg/tcg-accel-ops-icount.c 's/return icount_round(deadline);/return fair_clock_budget();/'
  edit accel/tcg/tcg-accel-ops-rr.c 's/if (cpu_can_run(cpu)/& \&\& fair_clock_lets_run(cpu)/'
  edit softmmu/icount.c 's/if (!all_cpu_threads_idle()/& || fair_clock_is_held()/'
  edit hw/9pfs/9p.c '/QLIST_INSERT_HEAD(&s->active_list, pdu/a fair_clock_hold(1);'
  edit hw/9pfs/9p.c '/QLIST_INSERT_HEAD(&s->free_list, pdu/a fair_clock_hold(-1);'
  # A turn ends before a block that does not fit in it, which QEMU would translate again in a shorter form.
  edit accel/tcg/cpu-exec.c 's/cpu->cflags_next_tb = .* | insns_left;/cpu_neg(cpu)->icount_decr.u16.low = 0;/'
  # PAUSE ends a turn too. The CPU waits for another, which cannot act until then.
  edit target/i386/tcg/misc_helper.c '/cs->exception_index = EXCP_INTERRUPT;/i cpu_neg(cs)->icount_decr.u16.low = 0;'
}

# Puts the emulator first on PATH, and builds it if it is missing or its patches have changed.
use_patched_emulator() {
  local source=$scratch/qemu folder
  folder=$cache/emulator-$({ declare -f patch_emulator && gcc -fpreprocessed -E -P "$here/fair_clock.h"; } |
    cksum | cut -d' ' -f1)
  PATH=$folder:$PATH
  [[ ! -x $folder/qemu-system-x86_64 ]] || return 0
  install_packages bison bzip2 dpkg-dev flex libattr1-dev libcap-ng-dev libfdt-dev libglib2.0-dev \
    libpixman-1-dev meson ninja-build pkgconf
  say "building an emulator in $folder, which takes some minutes"
  fetch_source "$source" qemu
  (cd "$source"/qemu-*/ && patch_emulator)
  mkdir -p "$source/build" "$folder"
  (cd "$source/build" && sh ../qemu-*/configure --target-list=x86_64-softmmu --without-default-features \
    --enable-tcg --enable-virtfs --enable-attr --enable-cap-ng --enable-fdt=system --disable-install-blobs \
    --disable-docs --disable-debug-info --disable-werror --with-git-submodules=ignore --meson=meson \
    --firmwarepath=/usr/share/qemu:/usr/share/seabios &&
    ninja -j "${jobs:-$(nproc)}" qemu-system-x86_64) >"$source/log" 2>&1 ||
    { tail -n 30 "$source/log" >&2 && cannot_run "cannot build the emulator"; }
  mv "$source/build/qemu-system-x86_64" "$folder/"
}
