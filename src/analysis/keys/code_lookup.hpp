// Finds what an exit does not carry: its mark, the symbol at its rip, and the mnemonic of an
// emulated instruction. A guest exits at the same few places again and again, so the latest symbols
// and mnemonics are remembered. That saves two thirds of the instructions of `--by insn` on a guest
// that is much emulated.
#pragma once

#include "analysis/names.hpp"
#include "base/flat_index.hpp"

namespace kvmscope {

class CodeLookup {
 public:
  explicit CodeLookup(const Names& names)
      : symbols_(&names.symbols()), architecture_(&names.architecture()), marks_(&names.marks()) {}

  // An index for Symbols::name().
  std::optional<u32> symbol_at(u64 rip);
  // A number for Architecture::mnemonic_name.
  u32 mnemonic_of(const Instruction& instruction);
  u64 mark_before(u64 time) const { return marks_->last_before(time); }

 private:
  struct KnownRip {
    u64 rip;
    std::optional<u32> symbol;
  };

  const Symbols* symbols_;
  const Architecture* architecture_;
  const MarkLog* marks_;
  std::vector<KnownRip> rips_;
  FlatIndex instructions_{3};
  std::vector<u32> mnemonics_;  // by the number in instructions_
};

// The whole of an Instruction, as part of a FlatIndex key.
inline std::array<u64, 3> instruction_key(const Instruction& instruction) {
  std::array<u64, 3> key{};
  std::memcpy(key.data(), &instruction, sizeof instruction);
  return key;
}

}  // namespace kvmscope
