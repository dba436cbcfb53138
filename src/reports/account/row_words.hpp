// The rows of an account, in words.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

// "instance-0001e06e (shop/web-1)".
std::string vm_in_words(const VmAccount& account);
// The cgroup that has a limit, or the container or service whose cgroup that is.
std::string limited_in_words(const Blamed& blamed);
// All of the row but its state and its time.
std::string row_in_words(const AccountRow& row);
// "io 0x3f8:W COM1 data", or nothing.
std::string exit_in_words(const AccountRow& row);
// "backup (pid 912)".
std::string task_in_words(const std::string& name, std::optional<u32> thread);
// "48%", without the decimal that a table has.
std::string rough_share(u64 part, u64 whole);

// The rest are parts of the sentences about a loss.
bool is_one_culprit(const Loss& loss);
bool is_mostly_named(const Loss& loss);
// "restic (pid 912)", or "7 tasks of /cron.service".
std::string holder_of(const Loss& loss);
// For a wait that may have been another thread's: `own` goes on from "lost its time", and `others`
// from that thread's name.
std::string own_or_held(const AccountRow& row, std::string_view own, std::string_view others);
std::string in_exits(const AccountRow& row);
std::string blocked_in_words(const AccountRow& row);
// How much a figure of the host's grew during the recording. Empty if it hardly did.
std::string pressure_in_words(const VmAccount& account, std::optional<u64> HostSample::*counter,
                              std::string_view resource);

}  // namespace kvmscope
