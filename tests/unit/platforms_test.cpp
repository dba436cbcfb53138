// The names that platforms and runtimes give. Their command lines, XML and cgroups have the forms
// that the platforms' own sources give them.
#include "catch.hpp"
#include "host/vms/guest_name.hpp"
#include "model/cgroup_owner.hpp"
#include "serve/address.hpp"

namespace kvmscope {
namespace {

std::string platform_of(const std::vector<std::string_view>& arguments,
                        const std::optional<DomainStatus>& status = {}) {
  const PlatformName name = platform_name(arguments, status);
  return name.kind + " " + name.qualified();
}

std::optional<DomainStatus> status_with(const std::string& content) {
  return parse_domain_status("<!-- generated -->\n<domstatus state='running' pid='33'><domain>" +
                             content + "</domain></domstatus>");
}

TEST_CASE("a platform's name from the command line") {
  CHECK(platform_of({"/usr/bin/kvm", "-id", "8006", "-name", "vm8006"}) == "proxmox 8006");
  CHECK(platform_of({"kvm", "-pidfile", "/var/run/qemu-server/100.pid"}) == "proxmox 100");
  CHECK(platform_of({"kvm", "-pidfile", "/var/run/qemu-server/-1.pid"}) == " ");
  CHECK(platform_of({"qemu", "-pidfile", "/run/100.pid", "-name", "shop_web"}) == " ");
  CHECK(platform_of({"/usr/libexec/qemu-kvm", "-name", "guest=default_vmi-1,debug-threads=on",
                     "-vnc", "vnc=unix:/var/run/kubevirt-private/6f2c/virt-vnc"}) ==
        "kubevirt default/vmi-1");
  CHECK(platform_of({"/fc-1.7", "--id", "fn-7", "--start-time-us", "5"}) == "firecracker fn-7");
  CHECK(platform_of({"./firecracker", "--id=fn-8"}) == "firecracker fn-8");
  CHECK(platform_of({"other-vmm", "--id", "7"}) == " ");
  CHECK(platform_of({}) == " ");
}

TEST_CASE("a platform's name from libvirt's file") {
  const auto named = [](const std::string& metadata) {
    return platform_of({"qemu", "-name", "guest=a_b"},
                       status_with("<name>a_b</name><metadata>" + metadata + "</metadata>"));
  };
  const std::string nova = "xmlns='http://openstack.org/xmlns/libvirt/nova/1.0'";
  CHECK(named("") == "libvirt a_b");
  CHECK(named("<kubevirt xmlns='http://kubevirt.io'/>") == "kubevirt a/b");
  CHECK(named("<instance " + nova + "><name>&lt;w&#xE9;b&gt;</name></instance>") ==
        "openstack <wéb>");
  CHECK(named("<instance " + nova +
              "><name>w</name><owner><project uuid='d3'>N/A</project></owner></instance>") ==
        "openstack d3/w");
  CHECK(named("<nova:instance xmlns:nova='urn:other'><nova:name>w</nova:name></nova:instance>") ==
        "libvirt a_b");
  CHECK_FALSE(parse_domain_status("<domstatus pid='33'><domain>").has_value());
  CHECK_FALSE(parse_domain_status("<domain pid='33'/>").has_value());
}

TEST_CASE("a tenant's small file cannot become a large one") {
  std::string nested = "<a xmlns='" + std::string(1 << 20, 'u') + "'>";
  for (int depth = 0; depth < 100000; ++depth) nested += "<a>";
  for (int depth = 0; depth <= 100000; ++depth) nested += "</a>";
  CHECK(status_with(nested).has_value());
  CHECK_FALSE(
      parse_domain_status("<!DOCTYPE d [<!ENTITY a '33'>]><domstatus pid='&a;'/>").has_value());
}

TEST_CASE("each disk's limits from libvirt's file") {
  const auto status = status_with(
      "<devices><disk><target dev='vda'/></disk><disk><iotune><read_bytes_sec>9</read_bytes_sec>"
      "<total_iops_sec>0</total_iops_sec><write_iops_sec>50</write_iops_sec><group_name>7</"
      "group_name>"
      "</iotune><target dev='vdb'/></disk></devices>");
  CHECK(status.value_or(DomainStatus()).disk_limits ==
        std::vector<std::string>{"vdb read_bytes_sec=9 write_iops_sec=50"});
}

TEST_CASE("the container or service of a cgroup") {
  const std::string id = "3f2a1b9c0d1e" + std::string(52, 'a');
  const std::string pod =
      "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice";
  const std::vector<std::string> containers{
      "/system.slice/docker-" + id + ".scope",
      "/docker/" + id,
      "/libpod_parent/libpod-" + id,
      "/machine.slice/libpod-" + id + ".scope/container/system.slice/cron.service",
      "/system.slice/web.service/libpod-payload-" + id,
      pod + "/cri-containerd-" + id + ".scope",
      pod + "/crio-" + id + ".scope",
      "/kubepods/burstable/pod1-2/" + id};
  for (const std::string& path : containers)
    CHECK(owner_of_cgroup(path).label() == "container 3f2a1b9c0d1e");
  const std::vector<std::pair<std::string, std::string>> others{
      {"/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service"},
      {"/system.slice/systemd-udevd.service/udev", "systemd-udevd.service"},
      {"/user.slice/user-1000.slice/user@1000.service/app.slice/sync.service",
       "sync.service of user 1000"},
      {"/user.slice/user-7.slice/user@7.service/user.slice/libpod-" + id + ".scope",
       "container 3f2a1b9c0d1e of user 7"},
      {"/user.slice/user-1000.slice/user@1000.service/app.slice/term.scope", ""},
      {"/user.slice/user-0.slice/session-3.scope", ""},
      {"/lxc/300/ns/system.slice/cron.service", "container 300"},
      {"/lxc.payload.db/init.scope", "container db"},
      {"/machine.slice/machine-my\\x2dbox.scope/payload", "container my-box"},
      {"/machine.slice/machine-qemu\\x2d1\\x2dweb.scope/libvirt/emulator", ""},
      {"/machine.slice/libpod-conmon-" + id + ".scope", ""},
      {"/lxc", ""},
      {"/", ""},
      {"", ""}};
  for (const auto& [path, label] : others) CHECK(owner_of_cgroup(path).label() == label);
}

TEST_CASE("the forms of --listen") {
  CHECK(ListenAddress("9477").text() == "127.0.0.1:9477");
  CHECK(ListenAddress(" localhost:9477\r").text() == "127.0.0.1:9477");
  CHECK(ListenAddress("0.0.0.0:80").text() == "0.0.0.0:80");
  CHECK(ListenAddress("[10.0.0.5]:80").text() == "10.0.0.5:80");
  CHECK(ListenAddress("[FD00::1]:80").text() == "[fd00::1]:80");
}

}  // namespace
}  // namespace kvmscope
