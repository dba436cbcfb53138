#include "reports/account/code_words.hpp"

#include "base/text.hpp"
#include "reports/account/row_words.hpp"
#include "reports/account/verdict_words.hpp"

namespace kvmscope {
namespace {

u64 guest_time_of(const VcpuAccountRows& vcpu) { return time_in(State::guest, vcpu.rows); }

const VcpuAccountRows& busiest_vcpu(const VmAccount& account) {
  return *std::ranges::max_element(account.vcpus, {}, guest_time_of);
}

}  // namespace

std::string own_time_in_words(const VmAccount& account) {
  const VcpuAccountRows& vcpu = busiest_vcpu(account);
  if (4 * guest_time_of(vcpu) < 3 * vcpu.observed) return "";
  if (time_in(State::halted, account.rows) == 0 &&
      10 * code_time(account.code, GuestCode::Mode::kernel) > 9 * code_time(account.code)) {
    return " That time is the guest's own. It never halted, so it may be idling without exits, as "
           "with -overcommit cpu-pm=on.";
  }
  if (account.vcpus.size() == 1) return " That time is the guest's own, and not the host's.";
  return fmt::format(" The time of {} is the guest's own: it ran guest code for {}.",
                     vcpu_in_words(vcpu.who), rough_share(guest_time_of(vcpu), vcpu.observed));
}

std::string code_in_words(const VmAccount& account) {
  using Mode = GuestCode::Mode;
  constexpr size_t kMostFunctions = 5;
  const VcpuAccountRows& vcpu = busiest_vcpu(account);
  if (account.code.empty() || 4 * guest_time_of(vcpu) < vcpu.observed) return "";
  const u64 all = code_time(account.code);
  std::vector<std::string> modes;
  for (const auto& [mode, where] :
       {std::pair(Mode::kernel, "its kernel"), std::pair(Mode::programs, "its programs"),
        std::pair(Mode::nested, "its nested guests"),
        std::pair(Mode::unknown,
                  "code below 4 GiB, which may be a kernel, a program or firmware")}) {
    if (const u64 time = code_time(account.code, mode); time >= all / 200 && time > 0)
      modes.push_back(fmt::format("{} in {}", rough_share(time, all), where));
  }
  std::vector<std::string> functions;
  for (const GuestCode& part : account.code) {
    if (!part.function.empty() && functions.size() < kMostFunctions && part.time >= all / 100)
      functions.push_back(fmt::format("{} {}", part.function, rough_share(part.time, all)));
  }
  const bool lacks_names =
      account.code.front().mode == Mode::kernel && account.code.front().function.empty();
  return fmt::format("Guest code: {}, by {}.{}{}", join(modes, " and "),
                     count_of(code_samples(account.code), "sample"),
                     functions.empty() ? "" : " Hottest: " + join(functions, ", ") + ".",
                     lacks_names ? " Its /proc/kallsyms as --symbols names the functions." : "");
}

}  // namespace kvmscope
