// What the lab's two VMMs for x86 share.
#pragma once

#include <err.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

static int must(int result, const char* what) {
  if (result < 0) err(1, "%s", what);
  return result;
}

// The guest begins in 32-bit mode, with flat segments and these registers.
static void enter_flat_mode(int vcpu, struct kvm_regs regs) {
  struct kvm_sregs sregs;
  must(ioctl(vcpu, KVM_GET_SREGS, &sregs), "KVM_GET_SREGS");
  struct kvm_segment flat = {
      .limit = ~0U, .selector = 8, .type = 11, .present = 1, .db = 1, .s = 1, .g = 1};
  sregs.cs = flat;
  flat.type = 3;
  flat.selector = 16;
  sregs.ds = sregs.es = sregs.ss = flat;
  sregs.cr0 |= 1;
  must(ioctl(vcpu, KVM_SET_SREGS, &sregs), "KVM_SET_SREGS");
  regs.rflags = 2;  // this bit is always set
  must(ioctl(vcpu, KVM_SET_REGS, &regs), "KVM_SET_REGS");
}
