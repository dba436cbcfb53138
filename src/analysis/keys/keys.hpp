// What exits can be grouped and filtered by. A key reads one integer from an exit, and later puts
// that integer into words:
//
//   --by reason,port     (0x2'0000007b, 0x7f1)    ->    io   0x3f8:W COM1 data
//
// There are two sorts. Those in keys.cpp read a member of Exit. The others read one of its details,
// and come from the architectures' tables. A user names keys before the trace is opened, so every
// architecture's keys exist for every trace, and simply never apply to the others.
#pragma once

#include "analysis/keys/code_lookup.hpp"

namespace kvmscope {

struct Key {
  enum Flag : u8 {
    kOfThread = 1,     // says where an exit happened, not why
    kPlainNumber = 2,  // has no names, so --where compares the integer
    kExactCase = 4,
    kOfDevice = 8,         // only the DeviceFinder can give its values
    kShowsAddresses = 16,  // the DeviceFinder may have names for its values
    kWildcards = 32,
  };

  std::string_view name;
  std::string_view help;
  u8 flags = 0;
  // False if the key does not apply to this exit. The keys of details have no functions.
  bool (*read)(const Exit& exit, CodeLookup& code, u64& value) = nullptr;
  Label (*describe)(u64 value, const Names& names) = nullptr;
  // Other spellings that --where accepts.
  std::vector<std::string> (*aliases)(u64 value, const Names& names) = nullptr;
};

std::span<const Key> all_keys();
// A usage error if there is none.
const Key& key_named(std::string_view name);

// A key as it applies to one trace.
class BoundKey {
 public:
  BoundKey(const Key& key, const Names& names);

  const Key& key() const { return *key_; }
  // False if the key does not apply to this exit.
  bool read(const Exit& exit, u64& value) {
    if (key_->read != nullptr) return key_->read(exit, code_, value);
    value = exit.details[kind_] & mask_;
    return exit.details.has(kind_);
  }
  // What read() would make of a number that the user gave.
  u64 masked(u64 number) const { return number & mask_; }
  Label describe(u64 value, const Names& names) const;
  // For a row, which may be of one VM. Its name can depend on the exits so far, so --where, which
  // judges a value only once, must not use it.
  Label describe_row(u64 value, const Names& names, std::optional<u32> vm) const;
  std::vector<std::string> aliases(u64 value, const Names& names) const;

 private:
  const Key* key_;
  Detail kind_ = Detail::none;  // which no exit has
  u64 mask_ = ~u64{0};
  CodeLookup code_;
};

}  // namespace kvmscope
