// SQLite, with exceptions. data/history/history.sql has the tables.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "base/bytes.hpp"
#include "base/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace kvmscope::history {

// "kvms", in the file's header, beside the version of the tables.
constexpr u64 kApplicationId = 0x6b766d73;
constexpr u64 kVersion = 2;
// An interval's id is its grain times this, and a serial number.
constexpr u64 kIdsOfAGrain = u64{1} << 40;

// A number is a u64 here, and so a negative one is stored as its two's complement.
using Field = std::variant<std::monostate, u64, double, std::string, Buffer>;
using Fields = std::vector<Field>;

inline Field or_null(std::optional<u64> number) { return number ? Field(*number) : Field(); }

// One row of a result. Its texts are valid until the next one.
class Result {
 public:
  explicit Result(sqlite3_stmt* statement) : statement_(statement) {}

  // NULL is 0.
  u64 operator[](int column) const;
  std::optional<u64> maybe(int column) const;
  double real(int column) const;
  std::string_view text(int column) const;
  Bytes blob(int column) const;

 private:
  sqlite3_stmt* statement_;
};

class Database {
 public:
  enum class Access : u8 { read, write };

  // The file must exist.
  Database(const std::string& path, Access access);
  // For reading a file that is in memory, and must outlive this.
  explicit Database(std::span<u8> content);

  // Several statements, with no parameters.
  void execute(const std::string& sql);
  // Returns the number of rows that were changed.
  u64 run(const std::string& sql, const Fields& parameters = {});
  // `visit` may run other statements.
  void query(const std::string& sql, const Fields& parameters,
             const std::function<void(const Result& row)>& visit);
  // The first column of the first row.
  u64 number(const std::string& sql, const Fields& parameters = {});

  // These three do what they can, and never fail.
  void roll_back();
  void shorten_log();
  // From here on, closing the connection changes no file.
  void leave_log();

  // These two are about the last error, and hold only until the next statement.
  bool is_damaged() const;
  bool lacks_room() const;
  // Fails if it is no history, or one that a later kvmscope has made. False if it is empty.
  bool has_known_tables();

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void open(const std::string& path, int flags);
  void check(int code);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, Statement> prepared_;
  int code_ = 0;
};

}  // namespace kvmscope::history
