// The eBPF program in the kernel, with its maps. Nothing is pinned: all of it hangs on this
// process's descriptors and mappings, so the kernel removes it however the process ends.
#pragma once

#include "host/tracing/thread_filter.hpp"
#include "live/bpf/plan.hpp"

struct bpf_object;
struct bpf_program;
struct ring_buffer;

namespace kvmscope::bpf {

// The compiled kernel/collector.c.
std::string_view embedded_object();

// What the program summed on one side of its maps.
struct Sums {
  std::vector<KeyedCell> cells;
  std::vector<std::pair<IncidentKey, Incident>> incidents;
};

using Message = std::variant<Wait, Request, Answer, Write>;

class Program final : public ThreadFilter {
 public:
  // It is attached, but does nothing until start().
  explicit Program(Plan plan);

  const Plan& plan() const { return plan_; }
  void start() { std::atomic_ref(control_[0].is_on).store(1); }
  void pause() { std::atomic_ref(control_[0].is_on).store(0); }
  // Then it costs nothing more. Its maps can still be read.
  void detach();
  // A program that is attached to a module's tracepoint keeps the module loaded.
  void detach_from_kvm() { kvm_links_.clear(); }
  void attach_to_kvm();

  void follow(const std::vector<u32>& threads) override;
  std::vector<u32> followed() const override;

  // From here on the program fills the other side.
  void switch_sides();
  // Empties the side that was left, once no program can be writing to it any more.
  Sums take_sums();
  // Appends those that have come since the last call.
  void take_messages(std::vector<Message>& messages);
  // The kernel skips a program rather than run it inside another, or inside a call on a map.
  u64 skipped_runs() const;

  // The kernel changes these while they are read.
  const Control& control() const { return control_[0]; }
  std::span<Thread> threads() const { return threads_; }
  std::span<const CpuLog> cpus() const { return cpus_; }
  const Helper& helper(u32 id) const { return helpers_[id % kHelpers]; }
  // Clears the slot, and offers it to the next vCPU thread.
  void free_slot(u32 slot);

 private:
  void size_maps();
  void load();
  void teach_reasons();
  void teach_signals(const Architecture& architecture);
  void attach(bool to_kvm, std::vector<File>& links) const;
  int map_named(const std::string& name) const;
  template <typename Value>
  std::span<Value> map_into_memory(const char* name, size_t count);

  Plan plan_;
  std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
  std::vector<bpf_program*> loaded_;
  std::vector<std::shared_ptr<void>> mappings_;
  std::span<Control> control_;
  std::span<u16> slots_;
  std::span<Thread> threads_;
  std::span<KeyedCell> cells_;
  std::span<CpuLog> cpus_;
  std::span<Helper> helpers_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  std::vector<Message>* messages_ = nullptr;  // of the current call
  File inner_map_;  // these two only serve to wait for the programs that are running
  File outer_map_;
  u32 latest_serial_ = 0;
  std::vector<File> host_links_;
  std::vector<File> kvm_links_;
};

}  // namespace kvmscope::bpf
