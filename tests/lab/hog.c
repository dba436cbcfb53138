// Keeps every CPU of its cpuset busy.
// usage: hog THREADS_ON_EACH_CPU
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

// All the lab's CPUs share one thread of the emulator, which passes to the next CPU at a PAUSE.
// Without that, each would stand still for a tenth of a second for each of the others.
static void* spin(void* unused) {
  for (;;) {
    for (volatile int i = 0; i < 2000; i++) {
    }
    __builtin_ia32_pause();
  }
  return unused;
}

int main(int argc, char** argv) {
  const long each = argc == 2 ? strtol(argv[1], 0, 0) : 0;
  const long cpus = sysconf(_SC_NPROCESSORS_ONLN);
  if (each < 1) errx(2, "usage: hog THREADS_ON_EACH_CPU");
  for (long i = 0; i < each * cpus; i++) {
    cpu_set_t cpu;
    CPU_ZERO(&cpu);
    CPU_SET(i % cpus, &cpu);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof cpu, &cpu);
    pthread_t thread = 0;
    const int error = pthread_create(&thread, &attributes, spin, 0);
    if (error != 0 && error != EINVAL) errx(1, "cannot start a thread");
  }
  return pause();
}
