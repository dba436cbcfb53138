// A module for the trial's guest, which spends a known time in each of two kernel functions.
// Writing a number to one of its parameters spins there for so many ticks of the TSC.
#include <linux/kernel.h>
#include <linux/module.h>
#include <linux/timex.h>

static __always_inline int spin(const char* text) {
  const cycles_t end = get_cycles() + simple_strtoul(text, NULL, 10);
  while (get_cycles() < end) asm volatile(".rept 20; nop; .endr");
  return 0;
}

// They differ in their result, so that the compiler cannot fold them into one.
static int busy_first(const char* text, const struct kernel_param* unused) { return spin(text); }
static int busy_second(const char* text, const struct kernel_param* unused) {
  return spin(text) + (*text == '-');
}

module_param_call(first, busy_first, NULL, NULL, 0200);
module_param_call(second, busy_second, NULL, NULL, 0200);
MODULE_LICENSE("Dual MIT/GPL");
