// The tasks that run beside the trial's VMs: culprits and bystanders. Each takes its name from the
// link by which it is started.
//
// usage: NAME spin
//        NAME burst ON_US OFF_US   sleeps, uses that much CPU time, and does so again
//        NAME cued ON_US           spins for that long after each SIGUSR1
//        NAME read DEVICE THREADS  keeps that many reads under way
//        NAME flood PACKETS        sends that many on the loopback device every 10 ms
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/if_ether.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, DISK_BLOCKS = 2048, LISTENERS = 900 };

static long now_us(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void spin(clockid_t clock, long us) {
  for (const long start = now_us(clock); now_us(clock) - start < us;) {
    // The emulator runs a long block that touches no memory many times as fast as other code.
    for (int i = 0; i < 100; i++) __asm__ volatile(".rept 97; nop; .endr");
  }
}

static void burst(long on_us, long off_us) {
  for (;;) {
    usleep(off_us);
    spin(CLOCK_THREAD_CPUTIME_ID, on_us);
  }
}

static void follow_cues(long on_us) {
  sigset_t cue;
  sigemptyset(&cue);
  sigaddset(&cue, SIGUSR1);
  sigprocmask(SIG_BLOCK, &cue, 0);
  for (int number = 0; sigwait(&cue, &number) == 0;) spin(CLOCK_MONOTONIC, on_us);
}

static void* read_forever(void* device) {
  static atomic_long next;
  const int disk = open(device, O_RDONLY | O_DIRECT);
  _Alignas(PAGE) char block[PAGE];
  // The stride keeps requests from being merged.
  while (pread(disk, block, PAGE, next++ * 37 % DISK_BLOCKS * PAGE) == PAGE) {
  }
  err(1, "%s", (char*)device);
}

static void crowd(char* device, long threads) {
  for (pthread_t thread = 0; threads > 1; threads--)
    if (pthread_create(&thread, 0, read_forever, device) != 0) errx(1, "cannot start a thread");
  read_forever(device);
}

// The kernel hands each packet to every packet socket, which makes it dear to receive.
static void flood(long packets) {
  for (int i = 0; i < LISTENERS; i++)
    if (socket(AF_PACKET, SOCK_RAW, htons(ETH_P_IP)) < 0) err(1, "socket");
  const struct sockaddr_in own = {AF_INET, htons(9999), {htonl(INADDR_LOOPBACK)}, {0}};
  const int sender = socket(AF_INET, SOCK_DGRAM, 0);
  if (bind(sender, (const struct sockaddr*)&own, sizeof own) != 0) err(1, "bind");
  for (;; usleep(10000)) {
    for (long i = 0; i < packets; i++)
      if (sendto(sender, "x", 1, 0, (const struct sockaddr*)&own, sizeof own) < 0) err(1, "send");
  }
}

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "spin") == 0) spin(CLOCK_MONOTONIC, LONG_MAX);
  if (argc == 4 && strcmp(argv[1], "burst") == 0)
    burst(strtol(argv[2], 0, 10), strtol(argv[3], 0, 10));
  if (argc == 3 && strcmp(argv[1], "cued") == 0) follow_cues(strtol(argv[2], 0, 10));
  if (argc == 4 && strcmp(argv[1], "read") == 0) crowd(argv[2], strtol(argv[3], 0, 10));
  if (argc == 3 && strcmp(argv[1], "flood") == 0) flood(strtol(argv[2], 0, 10));
  errx(2,
       "usage: NAME spin | burst ON_US OFF_US | cued ON_US | read DEVICE THREADS | flood PACKETS");
}
