// Each line is "VM;thread;state;what;outer frame;...;inner frame NANOSECONDS". The guest's own time
// is "VM;thread;guest;kernel;function", as far as its samples tell.
#include <algorithm>

#include "base/text.hpp"
#include "reports/account/writers.hpp"

namespace kvmscope {
namespace {

// A semicolon would begin another frame.
std::string as_frame(std::string_view text) {
  std::string frame = printable(text);
  std::ranges::replace(frame, ';', ':');
  return frame;
}

void fold_rows(const std::string& thread, const std::vector<AccountRow>& rows,
               std::map<std::string, u64>& lines) {
  for (const AccountRow& row : rows) {
    std::string path = fmt::format("{};{}", thread, name_of(row.state));
    for (const std::string& part :
         {row.reason, row.detail.value,
          row.name.empty() ? std::string(name_of(row.cause)) : row.name}) {
      if (!part.empty()) path += ";" + as_frame(part);
    }
    u64 without_stack = row.time;
    for (const StackTime& stack : row.stacks) {
      std::string frames = path;
      for (const std::string& frame : stack.frames) frames += ";" + as_frame(frame);
      lines[frames] += stack.time;
      without_stack -= stack.time;
    }
    if (without_stack > 0) lines[path] += without_stack;
  }
}

void fold_vcpu(const std::string& vm, VcpuAccountRows vcpu, std::map<std::string, u64>& lines) {
  const std::string thread =
      vcpu.who.vcpu ? fmt::format("{};vCPU {}", vm, *vcpu.who.vcpu) : vm + ";vCPU";
  if (!vcpu.code.empty()) std::erase_if(vcpu.rows, is_plain_guest);
  fold_rows(thread, vcpu.rows, lines);
  for (const GuestCode& part : vcpu.code) {
    std::string path = thread + ";guest";
    if (part.mode != GuestCode::Mode::unknown) path += fmt::format(";{}", name_of(part.mode));
    if (!part.function.empty()) path += ";" + as_frame(part.function);
    if (part.time > 0) lines[path] += part.time;
  }
}

}  // namespace

void write_accounts_folded(const Report& report, bool /*is_first*/, Output& output) {
  std::map<std::string, u64> lines;
  for (const VmAccount& account : report.accounts) {
    const std::string vm = as_frame(account.vm);
    for (const VcpuAccountRows& vcpu : account.vcpus) fold_vcpu(vm, vcpu, lines);
    for (HelperThread helper : account.helpers) {
      // These threads sleep whenever they have no work, which would dwarf the rest.
      std::erase_if(helper.rows,
                    [](const AccountRow& row) { return row.state == State::sleeping; });
      fold_rows(vm + ";" + as_frame(helper.name), helper.rows, lines);
    }
  }
  for (const auto& [path, time] : lines) output.write(fmt::format("{} {}\n", path, time));
}

}  // namespace kvmscope
