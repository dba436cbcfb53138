// The eBPF program of `top --collector bpf`. One object serves all architectures: the reader loads
// only the programs whose tracepoints the host has and the query needs.
#include "live/bpf/kernel/arm64.h"
#include "live/bpf/kernel/interrupts.h"
#include "live/bpf/kernel/scheduler.h"
#include "live/bpf/kernel/x86.h"

// The kernel lets only a program under a licence that suits the GPL read its memory.
const char licence[] SEC("license") = "Dual MIT/GPL";
