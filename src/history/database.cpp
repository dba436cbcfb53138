#include "history/database.hpp"

#include <sqlite3.h>

#include "history/histogram_blob.hpp"

namespace kvmscope::history {
namespace {

constexpr int kPatienceMs = 5000;

// The two halves of the aggregate function merged(histogram).
void add_histogram(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  auto** sum = static_cast<BucketCounts**>(sqlite3_aggregate_context(context, sizeof(void*)));
  if (sum == nullptr) return sqlite3_result_error_nomem(context);
  if (*sum == nullptr) *sum = new BucketCounts();
  const auto* bytes = static_cast<const u8*>(sqlite3_value_blob(arguments[0]));
  if (!add_blob({bytes, static_cast<size_t>(sqlite3_value_bytes(arguments[0]))}, **sum))
    sqlite3_result_error_code(context, SQLITE_CORRUPT);
}

void finish_histogram(sqlite3_context* context) {
  auto** held = static_cast<BucketCounts**>(sqlite3_aggregate_context(context, 0));
  const std::unique_ptr<BucketCounts> sum(held != nullptr ? *held : nullptr);
  const Buffer blob = sum ? as_blob(*sum) : Buffer();
  if (blob.empty()) return sqlite3_result_zeroblob(context, 0);
  sqlite3_result_blob64(context, blob.data(), blob.size(), SQLITE_TRANSIENT);
}

int bind(sqlite3_stmt* statement, int place, const Field& field) {
  if (const auto* number = std::get_if<u64>(&field))
    return sqlite3_bind_int64(statement, place, static_cast<i64>(*number));
  if (const auto* real = std::get_if<double>(&field))
    return sqlite3_bind_double(statement, place, *real);
  if (const auto* text = std::get_if<std::string>(&field))
    return sqlite3_bind_text64(statement, place, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  const auto* blob = std::get_if<Buffer>(&field);
  if (blob == nullptr) return sqlite3_bind_null(statement, place);
  return blob->empty()
             ? sqlite3_bind_zeroblob(statement, place, 0)
             : sqlite3_bind_blob64(statement, place, blob->data(), blob->size(), SQLITE_STATIC);
}

}  // namespace

u64 Result::operator[](int column) const {
  return static_cast<u64>(sqlite3_column_int64(statement_, column));
}

std::optional<u64> Result::maybe(int column) const {
  return sqlite3_column_type(statement_, column) != SQLITE_NULL ? std::optional((*this)[column])
                                                                : std::nullopt;
}

double Result::real(int column) const { return sqlite3_column_double(statement_, column); }

Bytes Result::blob(int column) const {
  const auto* bytes = static_cast<const u8*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

std::string_view Result::text(int column) const { return as_text(blob(column)); }

// SQLite gives some names a meaning of their own, such as :memory: and those that begin with file:.
Database::Database(const std::string& path, Access access) : connection_(nullptr, sqlite3_close) {
  open(path.starts_with('/') ? path : "./" + path,
       access == Access::write ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
}

Database::Database(std::span<u8> content) : connection_(nullptr, sqlite3_close) {
  open(":memory:", SQLITE_OPEN_READWRITE);
  const auto size = static_cast<i64>(content.size());
  check(sqlite3_deserialize(connection_.get(), "main", content.data(), size, size,
                            SQLITE_DESERIALIZE_READONLY));
}

void Database::open(const std::string& path, int flags) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  check(code);
  sqlite3_busy_timeout(connection, kPatienceMs);
  // A file from elsewhere could have a view that never ends in place of a table.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  check(sqlite3_create_function(connection, "merged", 1, SQLITE_UTF8, nullptr, nullptr,
                                add_histogram, finish_histogram));
}

void Database::check(int code) {
  code_ = code;
  if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
    throw Error(sqlite3_errmsg(connection_.get()));
}

// Our own statements are right, so a plain error means that a table or a column is not what it was.
bool Database::is_damaged() const {
  return code_ == SQLITE_CORRUPT || code_ == SQLITE_NOTADB || code_ == SQLITE_ERROR ||
         code_ == SQLITE_CONSTRAINT;
}

// A log's index that cannot grow is reported as an error of I/O.
bool Database::lacks_room() const { return code_ == SQLITE_FULL || code_ == SQLITE_IOERR; }

void Database::roll_back() {
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

// It does not wait for readers.
void Database::shorten_log() {
  sqlite3_busy_timeout(connection_.get(), 0);
  sqlite3_wal_checkpoint_v2(connection_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr,
                            nullptr);
  sqlite3_busy_timeout(connection_.get(), kPatienceMs);
}

void Database::leave_log() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Database::query(const std::string& sql, const Fields& parameters,
                     const std::function<void(const Result& row)>& visit) {
  auto known = prepared_.find(sql);
  if (known == prepared_.end()) {
    sqlite3_stmt* fresh = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &fresh, nullptr));
    known = prepared_.emplace(sql, Statement(fresh, sqlite3_finalize)).first;
  }
  const Statement statement(known->second.get(), sqlite3_reset);
  for (size_t place = 0; place < parameters.size(); ++place)
    check(bind(statement.get(), static_cast<int>(place) + 1, parameters[place]));
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(statement.get())) == SQLITE_ROW) visit(Result(statement.get()));
  check(code);
}

u64 Database::run(const std::string& sql, const Fields& parameters) {
  query(sql, parameters, [](const Result& /*row*/) {});
  return static_cast<u64>(sqlite3_changes(connection_.get()));
}

u64 Database::number(const std::string& sql, const Fields& parameters) {
  std::optional<u64> first;
  query(sql, parameters, [&first](const Result& row) { first = first.value_or(row[0]); });
  return first.value_or(0);
}

bool Database::has_known_tables() {
  if (number("SELECT count(*) FROM sqlite_master") == 0) return false;
  if (number("PRAGMA application_id") != kApplicationId)
    fail("it is an SQLite database, but no history of kvmscope's");
  if (const u64 version = number("PRAGMA user_version"); version > kVersion)
    fail("a newer kvmscope wrote it (version {}). Upgrade to use it", version);
  return true;
}

}  // namespace kvmscope::history
