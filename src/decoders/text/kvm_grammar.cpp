#include "decoders/text/kvm_grammar.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_set>

#include "base/data_table.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "decoders/text/summaries.hpp"
#include "decoders/text/text_names.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostEventNames = 4096;

// The words that KVM's and the scheduler's events print, apart from the names of reasons. Words
// that are as common in prose are left out.
constexpr std::string_view kBodyWords =
    "vcpu reason rip info info1 info2 intr_info error_code requests immediate exit size count val "
    "mmio read write len gpa gva gfn pfn spte sptep level fast slow func idx rax rbx rcx rdx found "
    "cpuid used entry leaf max basic address irq vec vector reinjected failed real prot16 prot32 "
    "prot64 vm16 "
    "code cnt cpl load unload poll wait time polling valid invalid grow shrink old new existing "
    "sync unsync root direct nxe pae pge gen edge masked coalesced physical logical assert "
    "de-assert dst self all all-but-self apicid pin chip gsi source irqchip master slave pferr "
    "restart error ipa hsr hxfar esr far imm guest executed wfi wfe sie icptcode entering flags "
    "handle diagnose call intercepted instruction word success npt enabled disabled excp "
    "mmu notifier unmap range unsatisfied-read Read Write Fixed LowPrio ExtINT Instruction Wait "
    "Inst";

// A row's pattern with and without each part that is in << >>, the fullest first.
std::vector<std::string> pattern_variants(std::string_view pattern) {
  const size_t open = pattern.find("<<");
  if (open == std::string_view::npos) return {std::string(pattern)};
  const size_t close = pattern.find(">>", open);
  std::vector<std::string> variants;
  for (const std::string_view part : {pattern.substr(open + 2, close - open - 2), {}}) {
    for (const std::string& rest : pattern_variants(pattern.substr(close + 2)))
      variants.push_back(fmt::format("{}{}{}", pattern.substr(0, open), part, rest));
  }
  return variants;
}

// A thread that the scheduler's events name.
struct NamedThread {
  size_t id_field;
  size_t comm;  // an index into Match::comms
};

// A field such as prev_comm holds the name of the thread in prev_pid.
std::vector<NamedThread> named_threads_in(const TextPattern& pattern) {
  std::vector<NamedThread> named;
  size_t comm = 0;
  for (const FieldFormat& field : pattern.layout().fields) {
    if (!field.is_text) continue;
    if (const auto id = pattern.index_of(field.name.substr(0, field.name.rfind("comm")) + "pid"))
      named.push_back({*id, comm});
    ++comm;
  }
  return named;
}

// One pattern of dialects.txt, and how many lines of this text it matched.
struct Dialect {
  std::string_view arch;  // empty: all
  TextNames* names;
  TextPattern pattern;
  std::optional<size_t> vcpu_field =
      pattern.index_of("vcpu_id") ? pattern.index_of("vcpu_id") : pattern.index_of("id");
  std::vector<NamedThread> named_threads = named_threads_in(pattern);
  u64 lines = 0;
  std::optional<u16> format_id{};
};

struct KnownEvent {
  std::string system;
  std::vector<Dialect> dialects;
  std::vector<const Dialect*> used;  // those that have a format
};

struct Body {
  std::string_view text;
  bool is_decimal;
};

// libtraceevent puts its complaints before the text. After the last of them, all is decimal.
Body without_complaints(std::string_view text) {
  constexpr std::string_view kFailed = "[FAILED TO PARSE]";
  while (text.starts_with("<CANT FIND FIELD") || text.starts_with("CAN'T FIND FIELD \"")) {
    const size_t end = text[0] == '<' ? text.find('>') : text.find('"', text.find('"') + 1);
    text = trim(text.substr(std::min(end, text.size() - 1) + 1));
  }
  if (!text.starts_with(kFailed)) return {text, false};
  return {trim(text.substr(kFailed.size())), true};
}

class KvmGrammar final : public TextGrammar {
 public:
  explicit KvmGrammar(const std::string& arch) : given_(arch) {
    if (!arch.empty()) arch_ = architecture_named(arch).name;
    for (const std::string_view word : split_words(kBodyWords)) body_words_.insert(word);
  }

  bool is_own_event(std::string_view word) const override { return word.starts_with("kvm_"); }
  bool is_body_word(std::string_view word) const override { return body_words_.contains(word); }
  void refuse_if_summary(const NextLine& next_line) const override {
    refuse_kvm_summary(next_line);
  }
  size_t vcpus_seen() const override { return vcpus_.size(); }

  bool marks_exit_or_entry(std::string_view event) const override {
    return event.ends_with("_exit") || event.ends_with("_entry") || event.ends_with("enter");
  }

  bool survey(std::string_view event, std::string_view text, std::string_view flags) override {
    if (is_written_marker(event)) return has_marks_ = true;
    KnownEvent& known = find_or_add(event);
    const Body body = without_complaints(text);
    note_radix(event, known, body);
    bool is_read = false;
    TextPattern::Match match;
    match.flags = flags;
    std::optional<std::string_view> matched_arch;
    for (Dialect& dialect : known.dialects) {
      // Until the architecture is settled, each one gets its first match.
      if (dialect.arch == matched_arch || !dialect.pattern.match(body.text, true, match)) continue;
      if (dialect.pattern.name_field() && !dialect.names->survey(dialect.pattern, match.name))
        continue;
      if (dialect.vcpu_field && vcpus_.size() < 2)
        vcpus_.insert(match.numbers[*dialect.vcpu_field]);
      for (const NamedThread& thread : dialect.named_threads)
        note_name(match.numbers[thread.id_field], match.comms[thread.comm]);
      ++dialect.lines;
      matched_arch = dialect.arch;
      is_read = true;
      if (!event.ends_with("_entry")) break;  // only there do architectures print alike
    }
    if (!is_read && event == "kvm_exit" &&
        (text.starts_with("PC: ") || text.starts_with("HSR_EC: ")))
      has_old_arm_exits_ = true;
    return is_read;
  }

  void conclude(bool keep_text, TraceInfo& info) override {
    keep_text_ = keep_text;
    if (has_old_arm_exits_) refuse_without_other_exits();
    if (arch_.empty()) arch_ = elect_architecture();
    info.arch = arch_;
    for (const auto& [thread, comm] : thread_names_) {
      std::string& known = info.identities.threads[thread].comm;
      if (known.empty()) known = comm;
    }
    const std::string made_up_names = names_of(arch_).conclude(given_, info);
    std::set<std::string_view> sorted;
    for (const auto& [name, known] : events_) sorted.insert(name);
    for (const std::string_view name : sorted) {
      KnownEvent& known = events_.find(name)->second;
      for (Dialect& dialect : known.dialects) {
        if (dialect.lines == 0 || (!dialect.arch.empty() && dialect.arch != arch_)) continue;
        dialect.format_id = static_cast<u16>(info.formats.size());
        known.used.push_back(&dialect);
        EventFormat& format = info.formats.emplace_back(dialect.pattern.layout());
        format.system = known.system;
        format.name = name;
        format.id = *dialect.format_id;
        if (name == "kvm_exit" || name == "kvm_nested_vmexit") format.print_format = made_up_names;
        if (keep_text) format.append(kOriginalText, 0).shape = FieldFormat::Shape::array;
      }
    }
    if (!has_marks_) return;
    mark_format_ = static_cast<u16>(info.formats.size());
    FieldFormat& text =
        info.formats.emplace_back(EventFormat{"ftrace", "print", mark_format_, {}, ""})
            .append("buf", 0);
    text.shape = FieldFormat::Shape::array;
    text.element_size = 1;
    text.is_text = true;
  }

  std::optional<Parsed> parse(std::string_view event, std::string_view text, std::string_view flags,
                              Buffer& records) const override {
    if (is_written_marker(event)) return parse_mark(event, text, records);
    const auto known = events_.find(event);
    if (known == events_.end()) return std::nullopt;
    const Body body = without_complaints(text);
    TextPattern::Match match;
    match.flags = flags;
    for (const Dialect* const used : known->second.used) {
      const Dialect& dialect = *used;
      if (!dialect.pattern.match(body.text, raw_is_hex_ && !body.is_decimal, match) ||
          !dialect.names->complete(dialect.pattern, match)) {
        continue;
      }
      dialect.pattern.append_record(match, records);
      if (keep_text_) records.insert(records.end(), body.text.begin(), body.text.end());
      Parsed parsed{*dialect.format_id, {}};
      if (dialect.vcpu_field) parsed.vcpu = static_cast<u32>(match.numbers[*dialect.vcpu_field]);
      return parsed;
    }
    return std::nullopt;
  }

 private:
  // trace-cmd prints "print: tracing_mark_write: TEXT", with an address where it lacks the symbol.
  Parsed parse_mark(std::string_view event, std::string_view text, Buffer& records) const {
    if (event == "print") text.remove_prefix(std::min(text.find(':') + 1, text.size()));
    text = trim(text);
    records.insert(records.end(), text.begin(), text.end());
    return {mark_format_, {}};
  }

  // The kernel remembers few names for the first column, and prints "<...>" for the other threads.
  void note_name(u64 thread, std::string_view comm) {
    if (thread == 0 || thread > limits::kThreads) return;
    std::string& known = thread_names_[static_cast<u32>(thread)];
    if (known != comm) known = comm.substr(0, sizeof(Comm) - 1);
  }

  void refuse_without_other_exits() const {
    const auto& dialects = events_.find("kvm_exit")->second.dialects;
    if (std::any_of(dialects.begin(), dialects.end(),
                    [](const Dialect& one) { return one.lines > 0; }))
      return;
    fail(
        "its kvm_exit lines come from 32-bit Arm or an early arm64 kernel, and do not say why the "
        "guest exited. Record on a current arm64 kernel");
  }

  // The rows for all architectures go with the first one's names.
  TextNames& names_of(std::string_view arch) {
    const Architecture& architecture =
        arch.empty() ? *all_architectures().front() : architecture_named(arch);
    std::unique_ptr<TextNames>& names = names_[architecture.name];
    if (!names) {
      names = architecture.make_text_names != nullptr ? architecture.make_text_names(architecture)
                                                      : std::make_unique<TextNames>(architecture);
    }
    return *names;
  }

  // `trace-cmd report -R` prints "name=value", and old versions print hex fields in decimal.
  void note_radix(std::string_view event, const KnownEvent& known, const Body& body) {
    if (body.is_decimal || !raw_is_hex_ || !contains(body.text.substr(0, 12), "=")) return;
    raw_is_hex_ = event == "kvm_mmio"
                      ? !TextNames::is_decimal_after(" gpa=", body.text)
                      : known.dialects.empty() ||
                            !known.dialects.front().names->shows_decimal_fields(event, body.text);
  }

  KnownEvent& find_or_add(std::string_view event) {
    if (const auto found = events_.find(event); found != events_.end()) return found->second;
    if (events_.size() == kMostEventNames)
      fail("it names more than {} kinds of event", kMostEventNames);
    KnownEvent& known = events_[std::string(event)];
    for (const DataRow& row : table_) {
      const auto parts = split(row.at(1), ':');
      const auto names = split(parts.at(1), ',');
      if (std::find(names.begin(), names.end(), event) == names.end()) continue;
      if (!arch_.empty() && !row[0].empty() && row[0] != arch_) continue;
      known.system = parts[0];
      for (std::string& variant : pattern_variants(row.at(2))) {
        const std::string& pattern = patterns_.emplace_back(std::move(variant));
        known.dialects.push_back({row[0], &names_of(row[0]), TextPattern(pattern)});
      }
    }
    if (known.dialects.empty() && event != "kvm_exit") {
      known.system = is_own_event(event) ? "kvm" : "other";
      known.dialects.push_back({"", &names_of(""), TextPattern("")});
    }
    return known;
  }

  // By their exits; by anything else only where there is no exit.
  std::string_view elect_architecture() const {
    std::map<std::string_view, std::pair<u64, u64>> votes{{all_architectures().front()->name, {}}};
    for (const auto& [name, known] : events_) {
      for (const Dialect& dialect : known.dialects) {
        if (dialect.arch.empty() || dialect.lines == 0) continue;
        (name.ends_with("_exit") ? votes[dialect.arch].first : votes[dialect.arch].second) +=
            dialect.lines;
      }
    }
    return std::max_element(
               votes.begin(), votes.end(),
               [](const auto& left, const auto& right) { return left.second < right.second; })
        ->first;
  }

  std::vector<DataRow> table_ = data_table("text/dialects");
  std::deque<std::string> patterns_;  // the dialects point into these
  std::unordered_set<std::string_view> body_words_;
  std::string given_;
  std::string_view arch_;
  TextMap<KnownEvent> events_;
  std::map<std::string_view, std::unique_ptr<TextNames>> names_;  // by architecture
  std::set<u64> vcpus_;
  std::unordered_map<u32, std::string> thread_names_;
  bool raw_is_hex_ = true;
  bool keep_text_ = false;
  bool has_old_arm_exits_ = false;
  bool has_marks_ = false;
  u16 mark_format_ = 0;
};

}  // namespace

std::shared_ptr<TextGrammar> make_kvm_grammar(const std::string& arch) {
  return std::make_shared<KvmGrammar>(arch);
}

}  // namespace kvmscope
