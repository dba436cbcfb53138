#include <malloc.h>
#include <pthread.h>

#include <csignal>
#include <tuple>

#include "base/clocks.hpp"
#include "base/output.hpp"
#include "cli/command.hpp"
#include "host/machine/machine.hpp"

namespace {

// Each thread would reserve 8 MiB for its stack and 64 MiB for a heap of its own. It uses next to
// none of that, but ulimit -v counts it all.
void spare_address_space() {
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 * kvmscope::kKiB);
  pthread_setattr_default_np(&attributes);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace kvmscope;
  // A closed pipe ends the program quietly, even if our parent ignores the signal.
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  enter_time_namespace();
  if (address_space_limit()) spare_address_space();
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
