#include <csignal>
#include <tuple>

#include "base/output.hpp"
#include "cli/command.hpp"

int main(int argc, char** argv) {
  using namespace kvmscope;
  // A closed pipe ends the program quietly, even if our parent ignores the signal.
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  try {
    const std::vector<Command> commands{why_command(),  record_command(), report_command(),
                                        top_command(),  events_command(), diff_command(),
                                        mark_command(), doctor_command()};
    return static_cast<int>(run_command_line(commands, {argv + 1, argv + argc}));
  } catch (const Error& error) {
    end_progress();
    if (error.status() != ExitStatus::done) print_message(error.what());
    return static_cast<int>(error.status());
  } catch (const std::bad_alloc&) {
    print_message("out of memory");
  } catch (const std::exception& error) {
    print_message(std::string("internal error: ") + error.what());
  }
  return static_cast<int>(ExitStatus::could_not_run);
}
