// The checks of `doctor`, which says whether this host can be traced and which of its settings
// affect the exits. They only read: nothing is mounted, loaded or created. `root` is a folder that
// stands in for /, so that the tests can supply a made-up host. It is empty for the real one.
#pragma once

#include "model/diagnosis.hpp"

namespace kvmscope {

Diagnosis diagnose(const std::string& root);

void check_tracing(const std::string& root, std::vector<Check>& checks);
void check_kvm(const std::string& root, std::vector<Check>& checks);
// Whether `top --collector bpf` can run. That does not bear on recording, so it is never a problem.
Check check_ebpf(const std::string& root);
Check check_intel_pt(const std::string& root);

// A one-line file without its line end.
std::optional<std::string> read_setting(const std::string& path);
bool exists(const std::string& path);
bool cpu_has(const std::string& root, std::string_view flag);

}  // namespace kvmscope
