// The page and format parsers, with libtraceevent as the oracle.
#include <random>

extern "C" {
#include <event-parse.h>
#include <kbuffer.h>
}

#include "catch.hpp"
#include "record/output/trace_dat_writer.hpp"
#include "sources/ring/event_format.hpp"
#include "sources/ring/ring_page.hpp"
#include "sources/trace_dat/trace_dat.hpp"

namespace kvmscope {
namespace {

// A page with every kind of record: inline, long, discarded, time extend and absolute time.
class RandomPage {
 public:
  RandomPage(const PageLayout& layout, unsigned seed) : layout_(layout), random_(seed) {
    put(random_(), 8);
    put(0, layout.long_size);
    while (bytes_.size() + 400 < layout.size) add_record();
    const Buffer body(bytes_.begin() + static_cast<long>(layout.header_size()), bytes_.end());
    bytes_.resize(8);
    put(body.size(), layout.long_size);
    bytes_.insert(bytes_.end(), body.begin(), body.end());
    bytes_.resize(layout.size);
  }
  Buffer& bytes() { return bytes_; }
  bool is_big_endian() const { return layout_.swap != kHostIsBigEndian; }

 private:
  void put(u64 value, size_t size) {
    for (size_t i = 0; i < size; ++i) {
      bytes_.push_back(static_cast<u8>(value >> 8 * (is_big_endian() ? size - 1 - i : i)));
    }
  }
  void add_record() {
    const u64 type = random_() % 32;
    const u64 delta = 1 + random_() % 100000;
    put(is_big_endian() ? type << 27 | delta : delta << 5 | (type == 1 ? 2 : type), 4);
    if (is_big_endian() && type == 1) bytes_[bytes_.size() - 4] ^= 3 << 3;  // 4 bytes is too short
    u64 words = std::max<u64>(type, 2);
    if (type == 0 || type == 29) {
      words = 29 + random_() % 50;
      put(4 * words + 4, 4);
    } else if (type >= 30) {
      words = 0;
      put(random_() % 1000, 4);
    }
    while (words-- > 0) put(random_(), 4);
  }

  PageLayout layout_;
  std::mt19937 random_;
  Buffer bytes_;
};

using Seen = std::vector<std::tuple<u64, const void*, size_t>>;

Seen read_with_kbuffer(RandomPage& page, const PageLayout& layout) {
  kbuffer* reader =
      kbuffer_alloc(layout.long_size == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
                    page.is_big_endian() ? KBUFFER_ENDIAN_BIG : KBUFFER_ENDIAN_LITTLE);
  kbuffer_load_subbuffer(reader, page.bytes().data());
  Seen seen;
  unsigned long long time = 0;
  for (void* data = kbuffer_read_event(reader, &time); data != nullptr;
       data = kbuffer_next_event(reader, &time)) {
    seen.emplace_back(time, data, kbuffer_event_size(reader));
  }
  kbuffer_free(reader);
  return seen;
}

Seen read_with_ours(Bytes page, const PageLayout& layout, PageContent& content) {
  content = parse_page(page, layout, 0);
  Seen seen;
  for (const Record& record : content.records) {
    seen.emplace_back(record.time, record.data, record.size);
  }
  return seen;
}

TEST_CASE("pages read as kbuffer reads them") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    const PageLayout layout{4096, static_cast<u8>(seed % 2 == 0 ? 8 : 4), seed % 4 >= 2};
    RandomPage page(layout, seed);
    PageContent content;
    const Seen ours = read_with_ours(page.bytes(), layout, content);
    REQUIRE((!content.damaged && ours.size() > 10 && ours == read_with_kbuffer(page, layout)));
  }
}

TEST_CASE("a page cut at any length gives a prefix of its records, and is damaged") {
  const PageLayout layout;
  RandomPage page(layout, 1);
  PageContent content;
  const Seen whole = read_with_ours(page.bytes(), layout, content);
  for (size_t size = 0; size < layout.header_size() + page_fill(page.bytes(), layout); ++size) {
    // A copy of exactly this size lets the sanitizer see an overrun.
    const Buffer cut(page.bytes().begin(), page.bytes().begin() + static_cast<long>(size));
    const Seen part = read_with_ours(cut, layout, content);
    const bool same_times = std::equal(part.begin(), part.end(), whole.begin(), [](auto a, auto b) {
      return std::get<0>(a) == std::get<0>(b);
    });
    REQUIRE((content.damaged && same_times));
  }
}

TEST_CASE("the loss flags may be sign-extended") {
  ByteWriter page;
  page.put<u64>(1).put<u64>(0xffffffffc000000c).put<u32>(2).put<u64>(0).put<u64>(4212);
  PageContent content;
  CHECK(read_with_ours(page.bytes(), {}, content).size() == 1);
  CHECK((content.follows_loss && content.lost_events == 4212 && !content.damaged));
}

TEST_CASE("an absolute time keeps the high bits of the clock") {
  constexpr u64 kHigh = u64{3} << 59;
  ByteWriter page;
  page.put<u64>(kHigh + 100).put<u64>(20).put<u32>(7 << 5 | 31).put<u32>(0).put<u32>(2).put<u64>(0);
  PageContent content;
  CHECK(std::get<0>(read_with_ours(page.bytes(), {}, content).at(0)) == (u64{4} << 59) + 7);
}

TEST_CASE("fields are where libtraceevent finds them") {
  const std::string text =
      "name: sample\nID: 77\nformat:\n"
      "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
      "\tfield:__u8 insn[15];\toffset:9;\tsize:15;\tsigned:0;\n"
      "\tfield:u64 * sptep;\toffset:24;\tsize:8;\tsigned:0;\n"
      "\tfield:__data_loc char[] msg;\toffset:32;\tsize:4;\tsigned:0;\n"
      "\tfield:char comm[TASK_COMM_LEN];\toffset:36;\tsize:16;\tsigned:0;\n"
      "\tfield:signed char u;\toffset:52;\tsize:1;\tsigned:1;\n\n"
      "print fmt: \"%d\", REC->u\n";
  const EventFormat format = parse_event_format("kvm", text).value_or(EventFormat{});
  tep_handle* handle = tep_alloc();
  tep_event* event = nullptr;
  REQUIRE(tep_parse_format(handle, &event, text.data(), text.size(), "kvm") == 0);
  CHECK((format.id == event->id && format.name == event->name && format.fields.size() == 5));
  for (const FieldFormat& ours : format.fields) {
    const tep_format_field* theirs = tep_find_field(event, ours.name.c_str());
    REQUIRE(theirs != nullptr);
    CHECK(std::tuple<int, int, bool, bool>(ours.offset, ours.size, ours.is_signed,
                                           ours.shape != FieldFormat::Shape::number) ==
          std::tuple(theirs->offset, theirs->size, (theirs->flags & TEP_FIELD_IS_SIGNED) != 0,
                     (theirs->flags & TEP_FIELD_IS_ARRAY) != 0));
  }
  tep_free(handle);
  CHECK_FALSE(parse_event_format("kvm", "name: x\nID: 1\n\tfield:int a;\toffset:-4;\tsize:4;\n"));
}

TEST_CASE("the recorder's options have a checksum") {
  TraceDatMetadata metadata;
  metadata.page_size = 4096;
  metadata.header_page = "field: local_t commit; offset:8; size:8;\n";
  metadata.notes = R"({"version": 1, "threads": [], "vms": []})";
  metadata.cpu_stats = {"CPU: 0\ndropped events: 1\n"};
  std::string head = lay_out_trace_dat(metadata, {});
  const auto warnings = [&head] {
    const File file = File::temporary("a recording");
    file.write(as_bytes(head));
    return read_trace_dat_index(file, 0).info.warnings.size();
  };
  CHECK(warnings() == 0);
  head.at(head.find("events: 1") + 8) = '0';
  CHECK(warnings() == 1);
}

}  // namespace
}  // namespace kvmscope
