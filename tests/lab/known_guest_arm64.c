// A small arm64 VMM and a guest whose exits are known.
// usage: known_guest_arm64 VCPUS ROUNDS
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

// A round: 4 MMIO writes, 1 MMIO read, 3 PSCI_VERSION calls, 2 reads of an ID register (which KVM
// always traps) and 1 write to the slow address. After x19 rounds it writes to the last address, so
// that every other exit has an entry after it and can be timed.
extern const char guest_begin[], guest_end[];
__asm__(
    ".pushsection .rodata\n"
    ".balign 4\n"
    ".globl guest_begin, guest_end\n"  // as locals, the two would share one GOT entry
    "guest_begin:\n"
    "  mov x20, 0xd0000000\n"
    "1:\n"
    "  .rept 4\n"
    "  str w0, [x20, 0x10]\n"
    "  .endr\n"
    "  ldr w0, [x20, 0x20]\n"
    "  .rept 3\n"
    "  mov x0, 0x84000000\n"
    "  hvc 0\n"
    "  .endr\n"
    "  .rept 2\n"
    "  mrs x0, id_aa64pfr0_el1\n"
    "  .endr\n"
    "  str w0, [x20, 0x30]\n"
    "  subs x19, x19, 1\n"
    "  b.ne 1b\n"
    "  str w0, [x20, 0x40]\n"
    "guest_end:\n"
    ".popsection");

enum { kLoadAddress = 0x1000, kMemory = 1 << 20, kMostVcpus = 64, kSlowMicroseconds = 2000 };
static const __u64 kSlowAddress = 0xd0000030, kLastAddress = 0xd0000040;

static int kvm, vm;

static int must(int result, const char* what) {
  if (result < 0) err(1, "%s", what);
  return result;
}

static void set_register(int vcpu, size_t offset, __u64 value) {
  struct kvm_one_reg reg = {
      .id = KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | offset / sizeof(__u32),
      .addr = (unsigned long)&value};
  must(ioctl(vcpu, KVM_SET_ONE_REG, &reg), "KVM_SET_ONE_REG");
}

static int create_vcpu(long index, long rounds) {
  const int vcpu = must(ioctl(vm, KVM_CREATE_VCPU, index), "KVM_CREATE_VCPU");
  struct kvm_vcpu_init init;
  must(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init), "KVM_ARM_PREFERRED_TARGET");
  init.features[0] |= 1 << KVM_ARM_VCPU_PSCI_0_2;
  must(ioctl(vcpu, KVM_ARM_VCPU_INIT, &init), "KVM_ARM_VCPU_INIT");
  set_register(vcpu, offsetof(struct kvm_regs, regs.pc), kLoadAddress);
  set_register(vcpu, offsetof(struct kvm_regs, regs.regs[19]), rounds);
  return vcpu;
}

static void* run_vcpu(void* descriptor) {
  const int vcpu = *(int*)descriptor;
  const size_t size = ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0);
  const struct kvm_run* run = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
  do {
    must(ioctl(vcpu, KVM_RUN, 0), "KVM_RUN");
    if (run->exit_reason != KVM_EXIT_MMIO) errx(1, "unexpected exit %u", run->exit_reason);
    if (run->mmio.phys_addr == kSlowAddress) usleep(kSlowMicroseconds);
  } while (run->mmio.phys_addr != kLastAddress);
  return 0;
}

static void create_vm(void) {
  kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
  vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
  char* memory = mmap(0, kMemory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  memcpy(memory + kLoadAddress, guest_begin, guest_end - guest_begin);
  struct kvm_userspace_memory_region region = {.memory_size = kMemory,
                                               .userspace_addr = (unsigned long)memory};
  must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
}

int main(int argc, char** argv) {
  const long vcpus = argc == 3 ? strtol(argv[1], 0, 0) : 0;
  const long rounds = argc == 3 ? strtol(argv[2], 0, 0) : 0;
  if (vcpus < 1 || vcpus > kMostVcpus || rounds < 1) {
    errx(2, "usage: known_guest_arm64 VCPUS ROUNDS");
  }
  create_vm();
  pthread_t threads[kMostVcpus];
  int descriptors[kMostVcpus];
  for (long i = 0; i < vcpus; i++) descriptors[i] = create_vcpu(i, rounds);
  for (long i = 0; i < vcpus; i++) pthread_create(&threads[i], 0, run_vcpu, &descriptors[i]);
  for (long i = 0; i < vcpus; i++) pthread_join(threads[i], 0);
  return 0;
}
