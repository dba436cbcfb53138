#include "history/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/clocks.hpp"
#include "base/data_table.hpp"
#include "base/time_of_day.hpp"

namespace kvmscope::history {

Store::Store(std::string path, const Bounds& bounds) : path_(std::move(path)), bounds_(bounds) {
  try {
    claim();
    // SQLite keeps its log beside the file to which a link leads.
    path_ = std::filesystem::canonical(path_);
    database_->has_known_tables();
  } catch (const Error& error) {
    const bool can_mend =
        database_ ? database_->is_damaged() || database_->lacks_room() : errno == ENOSPC;
    if (!can_mend) fail("cannot keep a history in {}: {}", path_, error.what());
  }
}

// Without its log the file stands alone, and can be read from a folder that cannot be written.
Store::~Store() {
  try {
    if (is_prepared_) database_->execute("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE");
  } catch (const Error&) {
    // Someone is reading it.
  }
}

void Store::claim() {
  is_prepared_ = has_failed_check_ = false;
  database_.reset();
  file_ = File(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600), path_);
  if (!file_) throw Error(errno_text());
  errno = 0;
  if (!file_.is_regular()) fail("it is no regular file");
  if (flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    throw Error(errno == EWOULDBLOCK
                    ? "another kvmscope is writing it. Stop that one, or name another file"
                    : errno_text());
  }
  // It names the VMs and tasks of all users. Whoever opens it up later has chosen to.
  if (file_.size() == 0) fchmod(file_.descriptor(), 0600);
  room_.emplace(file_);
  database_.emplace(path_, Database::Access::write);
}

u64 Store::size_of_log() const { return std::min<u64>(bounds_.size / 16, 4 * kMiB); }

void Store::prepare() {
  if (!database_->has_known_tables()) {
    // A row that is longer than a quarter of a page takes a further page. With pages of 4 KiB, the
    // halts' histograms do, which made a history 45% larger.
    database_->execute(
        fmt::format("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; BEGIN; PRAGMA "
                    "application_id = {}; PRAGMA "
                    "user_version = {}; {} COMMIT",
                    kApplicationId, kVersion, embedded_text("history/history")));
  }
  database_->query("PRAGMA quick_check(1)", {}, [this](const Result& row) {
    has_failed_check_ = row.text(0) != "ok";
    if (has_failed_check_) fail("{}", row.text(0).substr(row.text(0).rfind('\n') + 1));
  });
  if (database_->number("PRAGMA user_version") < 2) {
    database_->execute(
        "BEGIN; ALTER TABLE vms ADD platform TEXT NOT NULL DEFAULT '';"
        "ALTER TABLE vms ADD platform_name TEXT NOT NULL DEFAULT '';"
        "ALTER TABLE vms ADD project TEXT NOT NULL DEFAULT ''; PRAGMA user_version = 2; COMMIT");
  }
  database_->execute(fmt::format(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; "
      "PRAGMA journal_size_limit = {}; PRAGMA wal_autocheckpoint = {}",
      size_of_log(), size_of_log() / database_->number("PRAGMA page_size")));
  is_prepared_ = true;
}

// Closing the connection must not move the log into the damaged file, nor delete it.
void Store::set_aside(std::string_view cause) {
  database_->leave_log();
  database_.reset();
  is_prepared_ = false;
  const std::string stem =
      fmt::format("{}.damaged-{}", path_, format_date(wall_clock_now()).substr(0, 10));
  std::string name = stem;
  for (int number = 2; access(name.c_str(), F_OK) == 0; ++number)
    name = fmt::format("{}-{}", stem, number);
  for (const char* ending : {"-wal", "-shm", "-journal", ""}) {
    if (rename((path_ + ending).c_str(), (name + ending).c_str()) != 0 && errno != ENOENT)
      fail("it is damaged, and cannot be set aside: {}", errno_text());
  }
  warnings_.push_back(
      {"history", fmt::format("the history {} was damaged ({}). It has been set aside as {}, and a "
                              "new one has begun",
                              path_, cause, name)});
}

// A disk that is nearly full gets no more. Then the history makes room by giving up what is older
// than a day, and otherwise the entries have to wait.
void Store::commit(std::span<const Entry> entries, bool is_last) {
  constexpr u64 kSparedAge = 86400 * kSecond;
  const u64 may_grow_to = saturating_add(file_.size(), room_->spare());
  database_->execute("BEGIN IMMEDIATE");
  for (const Entry& entry : entries) write_entry(entry, *database_);
  // The rest is for the log, and for the pages that a merge needs before it frees others.
  const u64 most = bounds_.size - std::min<u64>(bounds_.size / 8, 16 * kMiB) - size_of_log();
  std::vector<std::string> dropped = keep_within({bounds_.age, most}, 0, *database_);
  if (size_in_use(*database_) > may_grow_to) {
    std::ranges::move(keep_within({bounds_.age, may_grow_to}, kSparedAge, *database_),
                      std::back_inserter(dropped));
    if (!is_last && size_in_use(*database_) > may_grow_to)
      fail("the disk is nearly full, and {} stays free", format_size(room_->reserve()));
  }
  if (database_->number("PRAGMA page_count") * database_->number("PRAGMA page_size") > most)
    database_->execute("PRAGMA incremental_vacuum");
  database_->execute("COMMIT");
  // A large merge leaves a log of its own size.
  std::error_code ignored;
  if (std::filesystem::file_size(path_ + "-wal", ignored) > size_of_log()) database_->shorten_log();
  for (const std::string& file : dropped)
    std::filesystem::remove(recordings_folder(path_) / std::filesystem::path(file).filename(),
                            ignored);
}

void Store::write(std::span<const Entry> entries, bool is_last) {
  for (bool was_set_aside = false;; was_set_aside = true) {
    // Someone may have removed or replaced it.
    if (!database_ || !file_.is_at(path_)) claim();
    try {
      if (!is_prepared_) prepare();
      return commit(entries, is_last);
    } catch (const Error& error) {
      const bool is_damaged = database_->is_damaged() || has_failed_check_;
      database_->roll_back();
      if (!is_damaged || was_set_aside) throw;
      set_aside(error.what());
    }
  }
}

}  // namespace kvmscope::history
