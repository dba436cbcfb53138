// A private tracefs instance. It has its own buffers, events, clock and filter, so kvmscope and
// other tracers do not disturb each other. All of it is done by reading and writing files:
//
//   instances/kvmscope-PID-STARTTIME/
//     events/SYSTEM/EVENT/enable     enable()
//     events/SYSTEM/EVENT/filter     filter()
//     events/SYSTEM/EVENT/trigger    stop_on(), take_stacks_on()
//     set_event_pid                  follow()
//     tracing_on                     start(), stop()
//     per_cpu/cpuN/trace_pipe_raw    open_pages()
//
// Its filter on threads holds for all its events. So those that are wanted of the whole host go to
// a companion, kvmscope-PID-STARTTIME-host, which starts, stops and is read along with it.
//
// A recorder that is killed leaves its folder behind. The pid and start time in the name let the
// next recorder see that the owner is dead, and remove it. Only one that was kept on purpose stays.
#pragma once

#include <memory>
#include <set>

#include "base/file.hpp"
#include "host/tracing/death_switch.hpp"
#include "host/tracing/thread_filter.hpp"
#include "sources/ring/kernel_pages.hpp"
#include "sources/ring/ring_page.hpp"

namespace kvmscope {

// In bytes. 0 asks for the default.
struct BufferSizes {
  u64 per_cpu = 0;
  u64 sub_buffer = 0;
};

class Instance final : public ThreadFilter {
 public:
  // Tracing is off until start(). The rings of the `held` CPUs are never resized; see
  // real_time.hpp. A process's further instances each have a `role`, and take no marks.
  Instance(const std::string& tracefs, const BufferSizes& sizes, const std::set<u16>& held,
           std::string_view role = "");
  // From now on, enable() gives the companion the events that any task can log about a VM.
  void add_companion(const std::string& tracefs, const BufferSizes& sizes,
                     const std::set<u16>& held);
  bool has_companion() const { return companion_ != nullptr; }

  // Takes over one of kept_instances(). It stays kept until remove_at_the_end().
  Instance(const std::string& tracefs, const std::string& name);

  // Leaves the instance and its events in the kernel, with nothing left on that costs a guest.
  void keep();
  void remove_at_the_end();
  const std::string& name() const { return folder_.name; }

  // From enable() on, the kernel logs only those records of each event that pass its filter.
  void filter(std::map<std::string, std::string> by_event) { filters_ = std::move(by_event); }
  void enable(const std::vector<std::string>& events);
  // The same for events that have come back with their module. They also get their triggers again.
  void restore(const std::vector<std::string>& events);
  Renumbering& renumbering() { return renumbering_; }
  void follow(const std::vector<u32>& threads) override;
  std::vector<u32> followed() const override;
  // Makes the kernel itself stop tracing right after an `event` that passes `filter`.
  void stop_on(const std::string& event, const std::string& filter);
  // Makes the kernel log its stack after each such event. Returns false if it cannot.
  bool take_stacks_on(const std::string& event, const std::string& filter) {
    return of_scheduler().try_write(fmt::format("events/{}/trigger", event),
                                    "stacktrace if " + filter);
  }
  void take_no_stacks_on(const std::string& event) {
    of_scheduler().try_write(fmt::format("events/{}/trigger", event), "!stacktrace");
  }
  bool is_on() const { return read("tracing_on").starts_with('1'); }
  void start();
  void pause();
  // Also switches the events off, so that they cost nothing more.
  void stop();

  const std::vector<u16>& cpus() const { return cpus_; }
  // As KernelPages numbers them.
  std::vector<u16> rings() const;
  const PageLayout& layout() const { return layout_; }
  // The size of all its rings together.
  u64 capacity() const { return capacity_ + (companion_ ? companion_->capacity_ : 0); }
  KernelPages open_pages(u16 ring) const;
  // Empty for a CPU that has never been online.
  std::string stats(u16 ring) const;
  std::string read(const std::string& file) const;
  std::optional<std::string> try_read(const std::string& file) const {
    return try_read_file(directory_ + file);
  }

 private:
  // Making a folder under instances/ creates an instance, and removing the folder frees it. This
  // is a member so that it is also removed when Instance's constructor fails.
  struct Folder {
    Folder(const std::string& tracefs, std::string instance_name, bool is_kept);
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();

    std::string name;
    std::string path;
    bool stays;
  };

  const Instance& of_scheduler() const { return companion_ ? *companion_ : *this; }
  const Instance& of_ring(u16 ring) const {
    return cpu_of_ring(ring) == ring ? *this : *companion_;
  }
  bool try_write(const std::string& file, std::string_view text) const;
  void write(const std::string& file, std::string_view text) const;
  void list_cpus();
  void size_sub_buffers(u64 size);
  void refuse_to_hang(const std::string& tracefs, const std::set<u16>& held) const;
  void size_buffers(u64 size, const std::set<u16>& held);

  Folder folder_;
  std::string directory_ = folder_.path + "/";
  std::optional<DeathSwitch> death_switch_;
  std::vector<u16> cpus_;
  PageLayout layout_;
  u64 capacity_ = 0;
  std::map<std::string, std::string> filters_;  // these two by event
  std::map<std::string, std::string> stop_filters_;
  Renumbering renumbering_;
  std::unique_ptr<Instance> companion_;
};

struct InstanceOwner {
  u32 pid;
  u64 start_time;
};
// Nothing for an instance that is not kvmscope's.
std::optional<InstanceOwner> owner_of_instance(std::string_view name);
// Where this process's instance is, or will be.
std::string own_instance_folder(const std::string& tracefs);

// The names of the instances that hold a recording for `record --recover`. `root` is as in
// processes.hpp.
std::vector<std::string> kept_instances(const std::string& tracefs, const std::string& root = "");
// The names of the other instances whose recorders have died.
std::vector<std::string> stale_instances(const std::string& tracefs, const std::string& root = "");
// Removes those instances, and returns how many it removed.
size_t remove_stale_instances(const std::string& tracefs);

// 16 MiB holds 80 ms of a very busy CPU. It is less where all the rings together would take more
// than a sixteenth of the available `memory`.
u64 default_buffer_size(u64 cpus, u64 memory);

}  // namespace kvmscope
