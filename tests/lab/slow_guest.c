// A VMM with one vCPU, whose guest is slowed in one known way.
// usage: slow_guest [-d DISK] [-n] [-t SECONDS] --name=NAME WAY
// The ways are in kWays. With -n it owns a vhost-net worker too. Once the guest runs, it writes its
// pid to NAME.ready. With -t the vCPU stops for good after that time, and prints the nanoseconds
// for which the kernel says that the vCPU waited for a CPU.
#define _GNU_SOURCE  // NOLINT: glibc chose the name.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/kvm.h>
#include <linux/vhost.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "x86_vmm.h"

// Each guest runs in flat 32-bit mode, and asks the VMM for its service with a write to port 0x512.
// They are copied to 0x1000.
extern const char guests[], computing[], asking[], halting[], touching[], guests_end[];
__asm__(
    ".pushsection .rodata\n"
    ".code32\n"
    "guests:\n"
    "computing: mov $3000000, %ecx\n"
    "1:  loop 1b\n"
    "    out %al, %dx\n"
    "    jmp computing\n"

    "asking: out %al, %dx\n"
    "    jmp asking\n"

    // It halts until interrupt 0x20, whose handler is the top of its loop.
    "halting: lgdt 0x1000 + gdt_pointer - guests\n"
    "    lidt 0x1000 + idt_pointer - guests\n"
    "    movl $0x1ff, 0xfee000f0\n"
    "on_interrupt: movl $0, 0xfee000b0\n"
    "    mov $0x9000, %esp\n"
    "    out %al, %dx\n"
    "    sti\n"
    "1:  hlt\n"
    "    jmp 1b\n"

    // It writes to each page from 1 MiB up to the address in EBX.
    "touching: out %al, %dx\n"
    "    mov $0x100000, %edi\n"
    "1:  incl (%edi)\n"
    "    add $0x1000, %edi\n"
    "    cmp %ebx, %edi\n"
    "    jb 1b\n"
    "    jmp touching\n"

    "gdt: .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff\n"
    "idt: .fill 0x20, 8, 0\n"
    "    .word 0x1000 + on_interrupt - guests, 8, 0x8e00, 0\n"
    "gdt_pointer: .word 3 * 8 - 1\n"
    "    .long 0x1000 + gdt - guests\n"
    "idt_pointer: .word 0x21 * 8 - 1\n"
    "    .long 0x1000 + idt - guests\n"
    "guests_end:\n"
    ".code64\n"
    ".popsection");

enum { kLoadAddress = 0x1000, kPort = 0x512, kPage = 4096, kMiB = 1 << 20, kDelayUs = 20000 };

static int vm, disk = -1;
static char* memory;
static size_t memory_size;
static double seconds;
static const char* name;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t requests, lock_is_taken;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void do_nothing(void) {}

static void sleep_a_while(void) { usleep(kDelayUs); }

static void compute(void) {
  for (volatile int step = 0; step < 2000000; step++) {
  }
}

static void read_disk(void) {
  static _Alignas(kPage) char block[kPage];
  must((int)pread(disk, block, sizeof block, 0), "reading the disk");
}

static void send_request(void) { sem_post(&requests); }

// Asking for the lock only once the I/O thread has it makes every exit wait.
static void wait_for_lock(void) {
  send_request();
  sem_wait(&lock_is_taken);
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
}

static void hold_lock(void) {
  pthread_mutex_lock(&lock);
  sem_post(&lock_is_taken);
  sleep_a_while();
  pthread_mutex_unlock(&lock);
}

static void read_and_interrupt(void) {
  read_disk();
  struct kvm_msi interrupt = {.address_lo = 0xfee00000, .data = 0x20};
  must(ioctl(vm, KVM_SIGNAL_MSI, &interrupt), "KVM_SIGNAL_MSI");
}

static void discard_memory(void) { madvise(memory + kMiB, memory_size - kMiB, MADV_DONTNEED); }

static const struct Way {
  const char* name;
  const char* guest;
  void (*on_exit)(void);
  void (*on_request)(void);  // in the I/O thread
  size_t megabytes;
  int is_filled;
} kWays[] = {
    {"none", computing, do_nothing, 0, 1, 0},
    {"sleep", asking, sleep_a_while, 0, 1, 0},
    {"compute", asking, compute, 0, 1, 0},
    {"lock", asking, wait_for_lock, hold_lock, 1, 0},
    {"disk", asking, read_disk, 0, 1, 0},
    {"async", halting, send_request, read_and_interrupt, 1, 0},
    {"touch", touching, discard_memory, 0, 1024, 0},
    {"revisit", touching, do_nothing, 0, 16, 1},
};
static const struct Way* way;

static void* serve_requests(void* unused) {
  pthread_setname_np(pthread_self(), "iothread");
  while (sem_wait(&requests) == 0) way->on_request();
  return unused;
}

static unsigned long long runqueue_time(void) {
  char text[128] = "";
  const int file = must(open("/proc/thread-self/schedstat", O_RDONLY), "schedstat");
  must((int)read(file, text, sizeof text - 1), "schedstat");
  close(file);
  return strtoull(strchr(text, ' '), 0, 10);
}

static void start_program(int vcpu) {
  enter_flat_mode(
      vcpu, (struct kvm_regs){
                .rip = kLoadAddress + (way->guest - guests), .rdx = kPort, .rbx = memory_size});
}

static void say_ready(void) {
  char path[256];
  must(snprintf(path, sizeof path, "%s.ready", name), name);
  const int file = must(creat(path, 0600), path);
  dprintf(file, "%d\n", getpid());
  close(file);
}

static void* run_vcpu(void* kvm) {
  const int vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");
  const size_t size = ioctl(*(int*)kvm, KVM_GET_VCPU_MMAP_SIZE, 0);
  const struct kvm_run* run = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
  pthread_setname_np(pthread_self(), "CPU 0/KVM");
  start_program(vcpu);
  const double end = now() + seconds;
  unsigned long long waited_before = 0;
  for (int is_first = 1; seconds == 0 || now() < end; is_first = 0) {
    // Stopping the process and continuing it interrupts the call.
    must((int)TEMP_FAILURE_RETRY(ioctl(vcpu, KVM_RUN, 0)), "KVM_RUN");
    if (run->exit_reason != KVM_EXIT_IO) errx(1, "unexpected exit %u", run->exit_reason);
    if (is_first) {
      waited_before = runqueue_time();
      say_ready();
    }
    way->on_exit();
  }
  dprintf(STDOUT_FILENO, "%llu\n", runqueue_time() - waited_before);
  pause();
  return 0;
}

static void create_vm(int kvm) {
  vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
  if (way->guest == halting) must(ioctl(vm, KVM_CREATE_IRQCHIP, 0), "KVM_CREATE_IRQCHIP");
  memory_size = way->megabytes * kMiB;
  memory = mmap(0, memory_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, memory_size, MADV_NOHUGEPAGE);
  if (way->is_filled) memset(memory, 1, memory_size);
  memcpy(memory + kLoadAddress, guests, guests_end - guests);
  struct kvm_userspace_memory_region region = {.memory_size = memory_size,
                                               .userspace_addr = (unsigned long)memory};
  must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
}

int main(int argc, char** argv) {
  const struct option options[] = {{"name", required_argument, 0, 'N'}, {0}};
  for (int flag; (flag = getopt_long(argc, argv, "d:nt:", options, 0)) != -1;) {
    if (flag == 'N') name = optarg;
    if (flag == 'd') disk = must(open(optarg, O_RDONLY | O_DIRECT), optarg);
    if (flag == 't') seconds = strtod(optarg, 0);
    if (flag == 'n') must(ioctl(open("/dev/vhost-net", O_RDWR), VHOST_SET_OWNER, 0), "vhost-net");
  }
  for (size_t i = 0; i < sizeof kWays / sizeof *kWays && optind < argc; i++) {
    if (strcmp(argv[optind], kWays[i].name) == 0) way = &kWays[i];
  }
  if (!way || !name) errx(2, "usage: slow_guest [-d DISK] [-n] [-t SECONDS] --name=NAME WAY");
  int kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
  create_vm(kvm);
  sem_init(&requests, 0, 0);
  sem_init(&lock_is_taken, 0, 0);
  pthread_t io_thread, vcpu_thread;
  if (way->on_request) pthread_create(&io_thread, 0, serve_requests, 0);
  pthread_create(&vcpu_thread, 0, run_vcpu, &kvm);
  pthread_join(vcpu_thread, 0);
  return 0;
}
