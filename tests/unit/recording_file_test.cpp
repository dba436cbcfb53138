// What the man page promises about a recording's name. Full disks, kills and removed folders are
// tried in the lab.
#include "record/output/recording_file.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/text.hpp"
#include "catch.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

class ScratchFolder {
 public:
  ScratchFolder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path(const std::string& name) const { return path_ + "/" + name; }
  // As a new file, which a change of its time alone might not show.
  void put(const std::string& name, const std::string& text) const {
    std::ofstream(path("incoming")) << text;
    std::filesystem::rename(path("incoming"), path(name));
  }
  // Each file's name, and its format or else its text.
  std::string listing(const std::string& folder = ".") const {
    std::vector<std::string> files;
    for (const std::string& name : list_directory(path(folder))) {
      const std::string text = try_read_file(path(folder) + "/" + name).value_or("");
      files.push_back(fmt::format("{}={}", name,
                                  text.starts_with(spool::kMagic)       ? "spool"
                                  : text.starts_with(trace_dat::kMagic) ? "trace.dat"
                                                                        : text));
    }
    return join(files, " ");
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "kvmscope-test-XXXXXX";
};

TEST_CASE("a recording is a spool and then a trace.dat, and keeps the earlier file") {
  const ScratchFolder folder;
  folder.put("a", "earlier");
  folder.put("a.old", "oldest");
  RecordingFile file(folder.path("a"));
  file.spool().begin({});
  file.publish();
  CHECK(folder.listing() == "a=spool a.old=earlier");
  file.spool().add_pages(0, as_bytes("pages"));
  file.finish({});
  CHECK(folder.listing() == "a=trace.dat a.old=earlier");
  CHECK(file.size() == std::filesystem::file_size(folder.path("a")));
}

TEST_CASE("a file that comes during a recording is not overwritten") {
  const ScratchFolder folder;
  folder.put("a", "earlier");
  RecordingFile file(Destination(folder.path("a")), -1);
  SECTION("under its name") {
    folder.put("a", "newer");
    file.finish({});
    CHECK(folder.listing() == "a=newer a.1=trace.dat");
  }
  SECTION("under the name that the earlier one would get") {
    folder.put("a.old", "newer");
    file.finish({});
    CHECK(folder.listing() == "a=earlier a.1=trace.dat a.old=newer");
  }
  CHECK(file.path() == folder.path("a.1"));
}

TEST_CASE("a recording that is given up leaves its folder as it was") {
  const ScratchFolder folder;
  folder.put("a", "earlier");
  RecordingFile(Destination(folder.path("a")), -1).check_room(0);
  CHECK(folder.listing() == "a=earlier");
}

TEST_CASE("a link, a folder and another recorder's name are refused") {
  const ScratchFolder folder;
  std::filesystem::create_symlink("elsewhere", folder.path("link"));
  const Destination first(folder.path("a"));
  for (const char* name : {"link", ".", "a"})
    CHECK_THROWS_AS(Destination(folder.path(name)), Error);
}

TEST_CASE("snapshots take the free numbers, and follow a folder that is renamed") {
  const ScratchFolder folder;
  std::filesystem::create_directory(folder.path("before"));
  folder.put("before/a.1", "taken");
  const Destination last(folder.path("before/a"));
  const Destination another_recorders(folder.path("before/a.2"));
  std::filesystem::rename(folder.path("before"), folder.path("after"));
  RecordingFile snapshot(last.next_numbered(), -1);
  snapshot.finish({});
  CHECK(folder.listing("after") == "a.1=taken a.3=trace.dat");
  CHECK(snapshot.path().ends_with("/after/a.3"));
}

}  // namespace
}  // namespace kvmscope
