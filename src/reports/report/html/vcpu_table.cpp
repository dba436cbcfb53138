// Each vCPU's time, as figures and a bar.
#include <algorithm>

#include "base/error.hpp"
#include "base/units.hpp"
#include "reports/report/html/markup.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostVcpus = 128;
constexpr size_t kMostVcpuNameBytes = 50 * kKiB;

struct Part {
  std::string_view name;
  std::string_view colour;
  u64 time;
};

// A phase that the trace cannot show stays in the one around it.
std::vector<Part> parts_of(const VcpuSummary& vcpu, const std::optional<TimeSplit>& shown) {
  std::vector<Part> parts{
      {"guest", "c2", vcpu.time.guest},
      {shown ? "kernel" : "in exits", "c0", vcpu.time.exits - vcpu.user - vcpu.runqueue}};
  if (shown && (*shown)[Phase::user]) parts.push_back({"user (the VMM)", "c1", vcpu.user});
  if (shown && (*shown)[Phase::runqueue]) parts.push_back({"runqueue", "c3", vcpu.runqueue});
  parts.push_back({"halted", "c6", vcpu.time.halted});
  return parts;
}

std::string row(const VcpuSummary& vcpu, const std::vector<Part>& parts) {
  const u64 all = vcpu.time.all();
  std::string cells;
  std::string bar;
  double left = 0;
  for (const Part& part : parts) {
    cells += fmt::format("<td>{}</td>", escape(format_share(part.time, all)));
    if (part.time == 0) continue;
    const double width = 320 * static_cast<double>(part.time) / static_cast<double>(all);
    bar += fmt::format(
        R"(<rect class="bar {}" x="{:.1f}" width="{:.1f}" height="16"><title>{}: {}</title></rect>)",
        part.colour, left, width, part.name, format_duration(part.time));
    left += width;
  }
  return fmt::format(
      R"(<tr><th scope="row">{}{} <small>{}</small></th><td>{}</td>{}<td><svg width="320" height="16">{}</svg></td></tr>)",
      escape(vcpu.vm), vcpu.vcpu ? fmt::format(" vCPU {}", *vcpu.vcpu) : "",
      vcpu.thread ? fmt::format("thread {}", *vcpu.thread) : "", format_count(vcpu.exits), cells,
      bar);
}

}  // namespace

std::string vcpu_table(const Report& report) {
  if (!report.vcpu_time) return "<p>No exit is timed.</p>";
  std::vector<VcpuSummary> vcpus = report.vcpus;
  size_t longest_name = 1;
  for (const VcpuSummary& vcpu : vcpus)
    longest_name = std::max(longest_name, escape(vcpu.vm).size());
  const size_t most = std::min(kMostVcpus, kMostVcpuNameBytes / longest_name);
  std::string note;
  if (vcpus.size() > most) {
    std::stable_sort(vcpus.begin(), vcpus.end(),
                     [](const VcpuSummary& left, const VcpuSummary& right) {
                       return left.time.exits > right.time.exits;
                     });
    note = fmt::format("<p>These are the {} of {} that spent the most time in exits.</p>", most,
                       count_of(vcpus.size(), "vCPU"));
    vcpus.resize(most);
  }
  std::string html =
      R"(<div class="wide"><table id="vcpus"><thead><tr><th>vCPU</th><th>exits</th>)";
  for (const Part& part : parts_of({}, report.total.split))
    html += "<th>" + swatch(part.colour, part.name) + "</th>";
  html += "<th></th></tr></thead><tbody>";
  for (const VcpuSummary& vcpu : vcpus) html += row(vcpu, parts_of(vcpu, report.total.split));
  return html + "</tbody></table></div>" + note;
}

}  // namespace kvmscope
