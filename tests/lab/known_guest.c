// A small VMM for the guests in guest.s.
// usage: known_guest [-e] [-g GUEST] [-r] [-s SLOW_PORT_US] [-w FILE] VCPUS ROUNDS
// With -w it creates the VM, and starts its vCPU threads only once FILE exists.
// With -e the MMIO page is memory that the host cannot access, so KVM_RUN fails with EFAULT.
// With -r the guest triple-faults after its rounds, and is at once restarted for as many again.
// A long option, such as a name for the recorder to find, is ignored.
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "x86_vmm.h"

extern const char guest_begin[], guest_end[];
__asm__(".pushsection .rodata\nguest_begin: .incbin \"guest.bin\"\nguest_end:\n.popsection");

enum { kLoadAddress = 0x1000, kGuestSpacing = 0x100, kMemory = 1 << 20, kMostVcpus = 64 };
enum { kSlowPort = 0x512, kRoundPort = 0x513, kPopcntLength = 5 };
enum Guest { kKnown, kHalt, kTriple, kNested, kFlood = 6, kPoll, kPanic, kGuestCount };
static const char* const kGuestNames[kGuestCount] = {"known", "halt",  "triple", "nested", "",
                                                     "",      "flood", "poll",   "panic"};

static int kvm, vm, guest, restarts, has_bad_memory;
static long rounds, slow_us;

static void offer_all_features(int vcpu) {
  enum { kMostLeaves = 256 };
  struct kvm_cpuid2* leaves = calloc(1, sizeof *leaves + kMostLeaves * sizeof leaves->entries[0]);
  leaves->nent = kMostLeaves;
  must(ioctl(kvm, KVM_GET_SUPPORTED_CPUID, leaves), "KVM_GET_SUPPORTED_CPUID");
  must(ioctl(vcpu, KVM_SET_CPUID2, leaves), "KVM_SET_CPUID2");
  free(leaves);
}

static void start_program(int vcpu, int program) {
  enter_flat_mode(vcpu, (struct kvm_regs){.rip = kLoadAddress + program * kGuestSpacing});
}

static void skip_popcnt(int vcpu) {
  struct kvm_regs regs;
  must(ioctl(vcpu, KVM_GET_REGS, &regs), "KVM_GET_REGS");
  regs.rip += kPopcntLength;
  must(ioctl(vcpu, KVM_SET_REGS, &regs), "KVM_SET_REGS");
}

static void run_program(int vcpu, const struct kvm_run* run, int program) {
  start_program(vcpu, program);
  for (long done = 0; done < rounds;) {
    must(ioctl(vcpu, KVM_RUN, 0), "KVM_RUN");
    switch (run->exit_reason) {
      case KVM_EXIT_HLT:
        done++;
        break;
      case KVM_EXIT_IO:
        if (run->io.port == kSlowPort && slow_us) usleep(slow_us);
        if (run->io.port == kRoundPort) done++;
        break;
      case KVM_EXIT_MMIO:
        break;
      case KVM_EXIT_INTERNAL_ERROR:
        skip_popcnt(vcpu);
        break;
      case KVM_EXIT_SHUTDOWN:
        if (restarts) return;
        errx(3, "the guest shut down");
      default:
        errx(1, "unexpected exit %u", run->exit_reason);
    }
  }
}

static void* run_vcpu(void* index) {
  const int vcpu = must(ioctl(vm, KVM_CREATE_VCPU, *(long*)index), "KVM_CREATE_VCPU");
  const size_t size = ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0);
  const struct kvm_run* run = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
  if (guest == kNested) offer_all_features(vcpu);
  run_program(vcpu, run, guest);
  if (restarts) {
    run_program(vcpu, run, kTriple);
    run_program(vcpu, run, guest);
  }
  return 0;
}

static void create_vm(void) {
  kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
  vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
  struct kvm_enable_cap cap = {.cap = KVM_CAP_EXIT_ON_EMULATION_FAILURE, .args = {1}};
  must(ioctl(vm, KVM_ENABLE_CAP, &cap), "KVM_ENABLE_CAP");
  if (guest == kHalt) must(ioctl(vm, KVM_CREATE_IRQCHIP, 0), "KVM_CREATE_IRQCHIP");
  char* memory = mmap(0, kMemory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (const char* byte = guest_begin; byte != guest_end; byte++) {
    memory[kLoadAddress + (byte - guest_begin)] = *byte;
  }
  struct kvm_userspace_memory_region region = {.memory_size = kMemory,
                                               .userspace_addr = (unsigned long)memory};
  must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
  if (!has_bad_memory) return;
  region.slot = 1;
  region.guest_phys_addr = 0xd0000000;
  region.userspace_addr =
      (unsigned long)mmap(0, kMemory, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
}

int main(int argc, char** argv) {
  const char* awaited = 0;
  for (int flag; (flag = getopt(argc, argv, "eg:rs:w:-:")) != -1;) {
    if (flag == 's') slow_us = strtol(optarg, 0, 0);
    if (flag == 'e') has_bad_memory = 1;
    if (flag == 'r') restarts = 1;
    if (flag == 'w') awaited = optarg;
    while (flag == 'g' && guest < kGuestCount && strcmp(optarg, kGuestNames[guest]) != 0) guest++;
  }
  const long vcpus = argc - optind == 2 ? strtol(argv[optind], 0, 0) : 0;
  if (vcpus < 1 || vcpus > kMostVcpus || guest == kGuestCount) {
    errx(2, "usage: known_guest [-e] [-g GUEST] [-r] [-s SLOW_PORT_US] [-w FILE] VCPUS ROUNDS");
  }
  rounds = strtol(argv[optind + 1], 0, 0);
  create_vm();
  while (awaited && access(awaited, F_OK) != 0) usleep(20000);
  pthread_t threads[kMostVcpus];
  long indexes[kMostVcpus];
  for (long i = 0; i < vcpus; i++) {
    indexes[i] = i;
    pthread_create(&threads[i], 0, run_vcpu, &indexes[i]);
  }
  for (long i = 0; i < vcpus; i++) pthread_join(threads[i], 0);
  return 0;
}
