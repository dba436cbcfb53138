// Small tools for strings. Names and messages come from traces and from guests, so they can hold
// any bytes: pass them through printable() before they reach a terminal. A returned string_view
// points into the argument.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

std::string_view trim(std::string_view text);
// split() keeps empty parts. split_words() splits at white space, and has no empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> split_words(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// "web (VMID 100)", or only the name if the alias is empty.
inline std::string with_alias(const std::string& name, const std::string& alias) {
  return alias.empty() ? name : name + " (" + alias + ")";
}
// "0-3,8", as the kernel writes a set of CPUs.
std::string cpu_list(const std::set<u16>& cpus);
// Whether such a list has the CPU.
bool is_in_cpu_list(u16 cpu, std::string_view list);
bool equal_ignoring_case(std::string_view left, std::string_view right);

// Whether `pattern` is the name, or matches it with the shell's wildcards. A UUID may be in any
// case.
bool matches_name(const std::string& pattern, const std::string& name);
bool is_uuid(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The whole text must be the number. A 0x prefix selects hex whatever the base.
std::optional<u64> parse_number(std::string_view text, int base = 10);
// 3 from "CPU 3/KVM", between "CPU " and "/KVM".
std::optional<u32> number_between(std::string_view text, std::string_view before,
                                  std::string_view after);
// The number after "LABEL:" at the start of a line, as in /proc and tracefs statistics.
std::optional<u64> labelled_number(std::string_view text, std::string_view label);

// "mono" from "local global [mono] boot".
std::string selected_choice(std::string_view text);

// For a kernel's release, such as "6.12.9-amd64".
bool is_release_at_least(const std::string& release, const char* least);

// Empty if it is not set.
std::string_view environment_variable(const char* name);

std::string hex(u64 value);
std::string hex_bytes(Bytes bytes);

// Writes control characters, direction overrides and invalid UTF-8 as \xNN.
std::string printable(std::string_view text);
// How many terminal columns a printable text takes. A Chinese character takes two, and a combining
// accent none.
size_t display_width(std::string_view text);

}  // namespace kvmscope
