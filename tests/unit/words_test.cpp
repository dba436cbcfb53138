// Units, names and tables.
#include <set>

#if defined(__x86_64__)
#include <asm/kvm.h>  // svm.h uses its vectors
#include <asm/svm.h>
#include <asm/vmx.h>
#endif

#include "base/data_table.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "base/units.hpp"
#include "catch.hpp"
#include "decoders/architecture.hpp"
#include "decoders/names/name_table.hpp"
#include "host/tracing/capture.hpp"
#include "host/tracing/instance.hpp"
#include "host/tracing/tracefs.hpp"
#include "host/vms/guest_name.hpp"

namespace kvmscope {
namespace {

TEST_CASE("durations and sizes as people type them") {
  CHECK(parse_duration("0.1") == 100 * kMillisecond);
  CHECK(parse_duration(" 1.5 min") == 90 * kSecond);
  CHECK(parse_duration("250us") == 250000U);
  CHECK(parse_size("8", 4096) == 32 * kKiB);
  CHECK(parse_size("1.5m", 4096) == 1536 * kKiB);
  for (const char* bad : {"", ".", "-1", "1e3", "1.2.3", "1,5s", "ten", "99999999999d"}) {
    CHECK_FALSE(parse_duration(bad).has_value());
  }
}

TEST_CASE("figures keep three digits and never round to a wrong extreme") {
  CHECK(format_duration(999) == "999ns");
  CHECK(format_duration(999600) == "1.00ms");
  CHECK(format_duration(12345678) == "12.3ms");
  CHECK(format_duration(28800 * kSecond) == "8.00h");
  CHECK(format_duration(604800 * kSecond) == "7.00d");
  CHECK(format_count(1234567) == "1,234,567");
  CHECK(format_share(99999, 100000) == "99.9%");
  CHECK(format_share(1, 100000) == "<0.1%");
}

TEST_CASE("only harmless text reaches a terminal") {
  CHECK(printable("caf\xc3\xa9 \xe6\x97\xa5") == "caf\xc3\xa9 \xe6\x97\xa5");
  CHECK(printable("\x1b[2J\x7f\xc2\x9b") == "\\x1b[2J\\x7f\\xc2\\x9b");
  CHECK(printable("\xc0\x80\xed\xa0\x80\xe6") == "\\xc0\\x80\\xed\\xa0\\x80\\xe6");
  CHECK(display_width("a\xe6\x97\xa5") == 3);
}

TEST_CASE("QEMU's -name in its forms") {
  CHECK(guest_name({"qemu", "-name", "web"}) == "web");
  CHECK(guest_name({"qemu", "-name", "guest=a,,b,debug-threads=on"}) == "a,b");
  CHECK(guest_name({"qemu", "--name", "process=p,guest=db", "-name", "debug-threads=on"}) == "db");
  CHECK(guest_name({"qemu", "-name"}).empty());
  CHECK(guest_name({"/usr/bin/firecracker", "--api-sock", "/run/a.sock", "--id", "fn-7"}) ==
        "fn-7");
  CHECK(guest_name({"firecracker-v1.9", "--api-sock=/run/vms/fn-8/firecracker.socket"}) == "fn-8");
  CHECK(guest_name({"firecracker", "--api-sock", "/run/firecracker.socket"}).empty());
  CHECK(guest_name({"cloud-hypervisor", "--api-socket", "path=/run/ch/db.sock"}) == "db");
  CHECK(guest_name({"cloud-hypervisor", "--api-socket", "fd=3"}).empty());
  CHECK(guest_name({"crosvm", "run", "-s", "/run/vm/termina/crosvm.sock"}) == "termina");
  CHECK(guest_name({"crosvm", "run", "--name", "a=b", "-s", "x.sock"}) == "a=b");
  CHECK(guest_name({"other", "--id", "7"}).empty());
}

TEST_CASE("capture lists") {
  const std::vector<std::string> kernel{"kvm:kvm_entry", "kvm:kvm_exit", "kvm:kvm_pio",
                                        "kvm:kvm_set_irq", "irq:softirq_entry"};
  CHECK(choose_events("minimal", kernel).events.size() == 2);
  CHECK(choose_events("default", kernel).events.size() == 3);
  CHECK(choose_events("kvm_set_*,irq", kernel).events.size() == 4);
  CHECK(choose_events("all,kvm:gone", kernel).unknown == std::vector<std::string>{"kvm:gone"});
}

TEST_CASE("redundant events are left out, unless the user names them") {
  using Names = std::vector<std::string>;
  const Names kernel{"kvm:kvm_exit", "kvm:kvm_fpu", "kvm:kvm_page_fault"};
  const RedundantEvents redundant{{"kvm:kvm_page_fault"}, {{"kvm:kvm_fpu", "load != 0"}}};
  const Capture usual = choose_events("default", kernel, redundant);
  CHECK(usual.events == Names{"kvm:kvm_exit", "kvm:kvm_fpu"});
  CHECK(usual.filters == redundant.unless);
  CHECK(choose_events("minimal", kernel, redundant).filters.empty());
  for (const char* list : {"all", "kvm_fpu,default,kvm_page_fault"}) {
    CHECK(choose_events(list, kernel, redundant).events == kernel);
    CHECK(choose_events(list, kernel, redundant).filters.empty());
  }
}

TEST_CASE("reads that may be typed input are filtered out, unless the list asks for them") {
  const std::vector<std::string> x86{"kvm:kvm_exit", "kvm:kvm_mmio", "kvm:kvm_pio"};
  const std::vector<std::string> arm64{"kvm:kvm_exit", "kvm:kvm_mmio"};
  for (const char* list : {"default", "all", "kvm", "kvm_pio,kvm_mmio"}) {
    CHECK(choose_events(list, x86).filters.at("kvm:kvm_pio").starts_with("rw != 0 || "));
    CHECK(choose_events(list, arm64).filters.at("kvm:kvm_mmio").starts_with("type != 1 || "));
    CHECK(choose_events(std::string(list) + ", input", x86).filters.empty());
    CHECK(choose_events(std::string(list) + ", input", arm64).filters.empty());
  }
}

TEST_CASE("markers are copied only on kernels that have the fix") {
  for (const char* release :
       {"6.12.122+deb12-amd64", "6.16.0", "6.17.0-8-generic", "6.19.9-arch1-1", "7.0.0-rc3",
        "7.0.0-0.rc3.28.fc45.x86_64", "7.0-amd64"})
    CHECK_FALSE(can_copy_markers_safely(release));
  for (const char* release :
       {"7.0.0", "7.0.0-14-generic", "7.0.12-arch1-1", "7.1-amd64", "7.10.2", "10.0.0"})
    CHECK(can_copy_markers_safely(release));
}

TEST_CASE("default buffers stay reasonable on large and small hosts") {
  constexpr u64 kPlenty = 1024 * kKiB * kMiB;
  CHECK(default_buffer_size(2, kPlenty) == 16 * kMiB);
  CHECK(default_buffer_size(512, kPlenty) == 16 * kMiB);
  CHECK(default_buffer_size(512, kPlenty / 16) == 8 * kMiB);
  CHECK(default_buffer_size(512, 256 * kMiB) == kMiB);
  CHECK(default_buffer_size(8, 256 * kMiB) == 2 * kMiB);
}

TEST_CASE("every table is well formed") {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name.starts_with("text/") || file.name.starts_with("html/") ||
        file.name.starts_with("history/"))
      continue;
    if (file.name.starts_with("devices/")) continue;  // test_devices.py reads each of these
    INFO(file.name);
    std::set<std::string_view> numbers;
    const bool is_reasons = file.name.starts_with("exit_reasons/");
    for (const DataRow& row : data_table(file.name)) {
      REQUIRE((numbers.insert(row[0]).second && !row.at(1).empty() && !row.back().empty()));
      REQUIRE((is_reasons ? row.size() == 5 : row.size() <= 3));
    }
    if (file.name.starts_with("names/")) CHECK_FALSE(NameTable(split(file.name, '/')[1]).empty());
  }
}

#if defined(__x86_64__)
TEST_CASE("exit reasons have the names of the kernel's own headers") {
  using Named = std::vector<std::pair<long long, std::string>>;
  const Architecture& x86 = architecture_named("x86");
  const Reasons reasons(x86, {});
  for (const auto& [vendor, names] :
       {std::pair("vmx", Named{VMX_EXIT_REASONS}), {"svm", Named{SVM_EXIT_REASONS}}}) {
    for (const auto& [code, name] : names) {
      CHECK(reasons.describe({x86.table_named(vendor).value(), static_cast<u32>(code)}).name ==
            name);
    }
  }
}
#endif

TEST_CASE("a terminal's codes are removed, but not the words in one") {
  CHECK(without_decoration("\033c\033[?7l\033[2J\033[0mSeaBIOS") == "SeaBIOS");
  CHECK(without_decoration("\033[38:5:1mred\033(B\033[m text\033[1") == "red text");
  CHECK(without_decoration("\033]0;title\a \033") == "\033]0;title\a \033");
}

}  // namespace
}  // namespace kvmscope
