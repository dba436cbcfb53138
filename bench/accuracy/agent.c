// Runs in the trial's guest. It does the work that the host asks for, and counts its own steps.
//
// A command is "sh SHELL_COMMAND", or a list of workers with commas between them. Worker N runs on
// vCPU N, counting from 0 again when they run out. Each is a name from `kinds` and its argument.
//
// usage: agent BOARD_FILE
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/ip_icmp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "board.h"

enum { PAGE = 4096, DISK_BLOCKS = 2048, POLL_US = 100000 };

struct Job {
  pthread_t thread;
  void (*work)(struct Job*);
  char argument[64];
  int number;
  uint64_t last_step;
};

static volatile struct Board* board;
static atomic_bool is_stopping;

static int checked(int result, const char* what) {
  if (result < 0) err(1, "%s", what);
  return result;
}

// Counts a step, and says whether to take another.
static int step(struct Job* job) {
  volatile struct Worker* worker = &board->workers[job->number];
  for (; board->is_resting && !is_stopping; usleep(POLL_US)) job->last_step = 0;
  const uint64_t now = __builtin_ia32_rdtsc();
  if (job->last_step != 0 && now - job->last_step > worker->longest_pause_ns)
    worker->longest_pause_ns = now - job->last_step;
  job->last_step = now;
  worker->steps++;
  return !is_stopping;
}

// The emulator runs a long block that touches no memory many times as fast as other code.
static void calculate(int hundreds_of_instructions) {
  for (int i = 0; i < hundreds_of_instructions; i++) __asm__ volatile(".rept 97; nop; .endr");
}

static void nothing(struct Job* job) { (void)job; }

static void doze(struct Job* job) {
  while (step(job)) usleep(25000);
}

static void tick(struct Job* job) {
  while (step(job)) usleep(3000);
}

static void compute(struct Job* job) {
  while (step(job)) calculate(200);
}

static void draw(struct Job* job) {
  while (step(job)) {
    calculate(10000);
    usleep(10000);
  }
}

static void use_disk(struct Job* job, int writes) {
  const int disk = checked(open(job->argument, O_RDWR | O_DIRECT | O_DSYNC), job->argument);
  _Alignas(PAGE) char block[PAGE] = {1};
  // The stride keeps requests from being merged.
  for (off_t at = job->number * 61; step(job); at += 37) {
    const off_t offset = at % DISK_BLOCKS * PAGE;
    if ((writes ? pwrite(disk, block, PAGE, offset) : pread(disk, block, PAGE, offset)) != PAGE)
      err(1, "%s", job->argument);
    calculate(1000);
  }
  close(disk);
}

static void read_disk(struct Job* job) { use_disk(job, 0); }
static void commit(struct Job* job) { use_disk(job, 1); }

// Writes to each page of so many MiB in turn. All the pages hold the same bytes, as KSM needs.
static void write_pages(struct Job* job, int frees_each_round) {
  const size_t size = strtoul(job->argument, 0, 10) << 20;
  volatile char* memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) err(1, "mmap");
  for (size_t at = 0; step(job); at = (at + PAGE) % size) {
    if (at == 0 && frees_each_round)
      checked(madvise((void*)memory, size, MADV_DONTNEED), "madvise");
    memory[at] = 1;
    calculate(20);
  }
  munmap((void*)memory, size);
}

static void dirty(struct Job* job) { write_pages(job, 0); }
static void churn(struct Job* job) { write_pages(job, 1); }

static void ping(struct Job* job) {
  const int peer = checked(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), "socket");
  const struct sockaddr_in address = {AF_INET, 0, {inet_addr(job->argument)}, {0}};
  const struct timeval patience = {1, 0};
  checked(connect(peer, (const struct sockaddr*)&address, sizeof address), job->argument);
  checked(setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "setsockopt");
  const struct icmphdr request = {.type = ICMP_ECHO, .checksum = (uint16_t)~ICMP_ECHO};
  char reply[64];
  while (step(job)) {
    do {
      send(peer, &request, sizeof request, 0);
    } while (recv(peer, reply, sizeof reply, 0) < 0 && !is_stopping);
    calculate(500);
  }
  close(peer);
}

// In /dev/kmsg each line is an error, which the kernel prints on its console at once.
static void write_log(struct Job* job) {
  const int log = checked(open(job->argument, O_WRONLY), job->argument);
  const char line[] = "<3>a request has failed\n";
  while (step(job)) {
    calculate(5000);
    checked((int)write(log, line, strlen(line)), job->argument);
  }
  close(log);
}

// The argument is two percentages, for the functions of busy.ko. The rest is spent here. A round is
// no multiple of the host's tick.
static void share_time(struct Job* job) {
  enum { PERCENT_NS = 137000 };
  const char* paths[] = {"/sys/module/busy/parameters/first", "/sys/module/busy/parameters/second"};
  int files[2];
  long percents[2];
  char* rest = job->argument;
  for (int i = 0; i < 2; i++) {
    files[i] = checked(open(paths[i], O_WRONLY), paths[i]);
    percents[i] = strtol(rest, &rest, 10);
  }
  while (step(job)) {
    for (int i = 0; i < 2; i++)
      checked(dprintf(files[i], "%ld", percents[i] * PERCENT_NS), paths[i]);
    const uint64_t end = __builtin_ia32_rdtsc() + (100 - percents[0] - percents[1]) * PERCENT_NS;
    while (__builtin_ia32_rdtsc() < end) calculate(1);
  }
  for (int i = 0; i < 2; i++) close(files[i]);
}

static const struct {
  const char* name;
  void (*work)(struct Job*);
} kinds[] = {{"", nothing},       {"doze", doze},   {"compute", compute}, {"draw", draw},
             {"read", read_disk}, {"dirty", dirty}, {"churn", churn},     {"ping", ping},
             {"log", write_log},  {"tick", tick},   {"commit", commit},   {"share", share_time}};

static void* run(void* pointer) {
  struct Job* job = pointer;
  cpu_set_t vcpu;
  CPU_ZERO(&vcpu);
  CPU_SET(job->number % sysconf(_SC_NPROCESSORS_ONLN), &vcpu);
  checked(sched_setaffinity(0, sizeof vcpu, &vcpu), "sched_setaffinity");
  job->work(job);
  return 0;
}

static void replace_workers(char* list) {
  static struct Job jobs[MAX_WORKERS];
  static int count;
  is_stopping = 1;
  for (; count > 0; count--) pthread_join(jobs[count - 1].thread, 0);
  is_stopping = 0;
  for (char* item = strsep(&list, ","); item != 0; item = strsep(&list, ",")) {
    if (count == MAX_WORKERS) errx(1, "too many workers");
    struct Job* job = &jobs[count];
    *job = (struct Job){.number = count++};
    const char* name = strsep(&item, " ");
    (void)snprintf(job->argument, sizeof job->argument, "%s", item != 0 ? item : "");
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
      if (strcmp(name, kinds[i].name) == 0) job->work = kinds[i].work;
    if (job->work == 0 || pthread_create(&job->thread, 0, run, job) != 0)
      errx(1, "cannot start %s", name);
  }
}

int main(int argc, char** argv) {
  if (argc != 2) errx(2, "usage: agent BOARD_FILE");
  const int file = checked(open(argv[1], O_RDWR), argv[1]);
  board = mmap(0, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (board == MAP_FAILED) err(1, "%s", argv[1]);
  // The command that rebooted the guest is not run again.
  board->done = board->asked;
  board->boots++;
  for (;; usleep(POLL_US)) {
    if (board->done == board->asked) continue;
    char command[sizeof board->command];
    memcpy(command, (const char*)board->command, sizeof command);
    if (strncmp(command, "sh ", 3) != 0) {
      replace_workers(command);
    } else if (system(command + 3) != 0) {  // NOLINT(cert-env33-c): a shell is what was asked for
      errx(1, "%s failed", command + 3);
    }
    board->done++;
  }
}
