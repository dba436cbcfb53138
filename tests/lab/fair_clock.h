// The lab's fair clock. emulator.bash compiles it into QEMU, where it acts under -icount shift=0.
//
// QEMU runs all the lab's CPUs on one thread, and counts a nanosecond for each instruction of any
// of them. Left alone, a CPU keeps that thread until the next timer, so one that is woken waits for
// milliseconds, and a busy CPU slows all the others. Here time is cut into short turns, which go to
// the CPUs in order. An idle CPU lets its turn pass unused, so each CPU has the same speed whatever
// the others do.
//
// The clock also stands still while the outer machine reads or writes a file for the lab. Nothing
// in the lab can then tell how fast or how busy that machine is.

// Shorter turns cost real time, and longer ones delay each wake-up from another CPU.
enum { TURN_NS = 3000 };

// Guarded by QEMU's big lock.
static int open_file_requests;

static int64_t until_next_timer(void) {
  const int64_t ns = qemu_clock_deadline_ns_all(QEMU_CLOCK_VIRTUAL, QEMU_TIMER_ATTR_ALL);
  return ns < 0 ? TURN_NS : ns;
}

int64_t fair_clock_budget(void) {
  const int64_t rest_of_turn = TURN_NS - icount_get() % TURN_NS;
  const int64_t timer = until_next_timer();
  return MIN(rest_of_turn, timer);
}

bool fair_clock_is_held(void) { return open_file_requests > 0; }

// Counts a request of the lab's file system in (1) or out (-1).
void fair_clock_hold(int change) {
  open_file_requests += change;
  if (change > 0 && current_cpu) cpu_exit(current_cpu);
  if (open_file_requests == 0) qemu_cond_broadcast(first_cpu->halt_cond);
}

bool fair_clock_lets_run(CPUState* cpu) {
  if (!icount_enabled()) return true;
  while (fair_clock_is_held()) qemu_cond_wait_iothread(first_cpu->halt_cond);
  if (icount_get() / TURN_NS % current_machine->smp.cpus != cpu->cpu_index) return false;
  if (!cpu_thread_is_idle(cpu)) return true;
  // QEMU takes a budget that is no longer in the CPU's counter for instructions that have run.
  cpu->icount_budget = all_cpu_threads_idle() ? until_next_timer() : fair_clock_budget();
  icount_update(cpu);
  icount_handle_deadline();
  return false;
}
