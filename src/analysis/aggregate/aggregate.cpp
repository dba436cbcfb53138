#include "analysis/aggregate/aggregate.hpp"

namespace kvmscope {

Aggregate::Aggregate(const AggregateShape& shape, const Names& names)
    : table(shape.by, shape.max_groups, names) {
  for (const auto& keys : shape.more_tables)
    more_tables.emplace_back(keys, shape.max_groups, names);
  if (names.symbols().were_given()) code.emplace(names);
  has_extras_ = !more_tables.empty() || code;
}

void Aggregate::add_to_extras(const Exit& exit) {
  for (Table& other : more_tables) other.add(exit);
  if (over_time) over_time->add(exit);
  if (code && code->symbol_at(exit.rip)) ++exits_with_symbol;
}

void Aggregate::add_failure(const Exit& exit, const EmulationFailure& failure) {
  emulation.add_failure(exit, failure);
  vcpus.add_failure(exit);
}

void Aggregate::merge(const Aggregate& other, size_t most_vms) {
  table.merge(other.table);
  for (size_t i = 0; i < more_tables.size(); ++i) more_tables[i].merge(other.more_tables.at(i));
  vcpus.merge(other.vcpus, most_vms);
  emulation.merge(other.emulation);
  memory.merge(other.memory);
  if (over_time && other.over_time) over_time->merge(*other.over_time);
  if (!over_time) over_time = other.over_time;
  has_extras_ = has_extras_ || over_time;
  losses.lost_events = saturating_add(losses.lost_events, other.losses.lost_events);
  losses.gaps += other.losses.gaps;
  losses.damaged += other.losses.damaged;
  losses.detached += other.losses.detached;
  exits += other.exits;
  for (size_t i = 0; i < untimed.size(); ++i) untimed[i] += other.untimed[i];
  exits_with_symbol += other.exits_with_symbol;
}

void Aggregate::keep_vms(const std::function<bool(u32 vm)>& keep) {
  table.keep_vms(keep);
  for (Table& other : more_tables) other.keep_vms(keep);
  vcpus.keep_vms(keep);
  // These name VMs and threads too, and no running total shows them.
  emulation = {};
  memory = {};
}

}  // namespace kvmscope
