#include "tui/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "reports/common/text_layout.hpp"
#include "tui/terminal_keys.hpp"

namespace kvmscope {
namespace {

// The alternate screen, no cursor, and no wrapping, so that the last cell does not scroll.
constexpr std::string_view kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
// A terminal that has no alternate screen is left with the cursor on an empty last row.
constexpr std::string_view kLeaveScreen = "\x1b[m\x1b[999;1H\x1b[K\x1b[?7h\x1b[?25h\x1b[?1049l";
// How long the rest of a key's sequence may take, before its start counts as the Escape key.
constexpr int kEscapeDelayMs = 25;

// It is global because the handler of Ctrl-Z needs it.
struct {
  int descriptor = -1;
  termios before{};
  struct sigaction on_suspend {};
} borrowed_terminal;

// An error means that the terminal has gone, and SIGHUP deals with that.
void send_to_terminal(std::string_view text) {
  while (!text.empty()) {
    const ssize_t done = write(STDOUT_FILENO, text.data(), text.size());
    if (done >= 0) {
      text.remove_prefix(static_cast<size_t>(done));
    } else if (errno == EAGAIN) {
      // A VMM that shares the terminal may have made it non-blocking.
      pollfd room{STDOUT_FILENO, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

void enter_screen() {
  termios modes = borrowed_terminal.before;
  modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
  modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
  tcsetattr(borrowed_terminal.descriptor, TCSANOW, &modes);
  send_to_terminal(kEnterScreen);
}

void leave_screen() {
  send_to_terminal(kLeaveScreen);
  tcsetattr(borrowed_terminal.descriptor, TCSANOW, &borrowed_terminal.before);
}

// Gives the shell its terminal for as long as we are stopped, and then asks for a repaint.
void suspend_screen(int /*signal*/) {
  const int saved = errno;
  leave_screen();
  struct sigaction ours {};
  sigaction(SIGTSTP, &borrowed_terminal.on_suspend, &ours);
  std::ignore = raise(SIGTSTP);
  sigaction(SIGTSTP, &ours, nullptr);
  enter_screen();
  kill(getpid(), SIGWINCH);
  errno = saved;
}

// The locale's name is enough, so its files need not exist. Where no name gives a character set,
// the terminal's own flag does, which ssh and tmux set.
bool expects_utf8(const termios& modes) {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = split(environment_variable(name), '@')[0];
    if (locale.empty()) continue;
    const std::string_view set = split(locale, '.').back();
    if (equal_ignoring_case(set, "UTF-8") || equal_ignoring_case(set, "utf8")) return true;
    if (set != locale || locale == "C" || locale == "POSIX") return false;
    break;
  }
  return (modes.c_iflag & IUTF8) != 0;
}

// A serial line reports no size.
size_t extent(unsigned short reported, const char* name, u64 usual) {
  if (reported > 0) return reported;
  return std::clamp<u64>(parse_number(environment_variable(name)).value_or(usual), 1, 999);
}

std::string_view attributes_of(ScreenLine::Style style) {
  using enum ScreenLine::Style;
  if (style == heading) return "7";
  if (style == selected) return "1;7";
  if (style == alert) return "1;31";
  return style == strong ? "1" : "";
}

// A question mark for each column of a character, so that the columns stay in line.
std::string in_ascii(std::string_view text) {
  std::string plain;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    end = start + 1;
    while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;
    plain.append(display_width(text.substr(start, end - start)),
                 (text[start] & 0x80) != 0 ? '?' : text[start]);
  }
  return plain;
}

}  // namespace

bool Terminal::is_usable() {
  const std::string_view type = split(environment_variable("TERM"), '-')[0];
  return !type.empty() && type != "dumb" && type != "unknown" && type != "vt52";
}

Terminal::Terminal() : input_(isatty(STDIN_FILENO) != 0 ? STDIN_FILENO : -1) {
  borrowed_terminal.descriptor = input_ >= 0 ? input_ : STDOUT_FILENO;
  if (tcgetattr(borrowed_terminal.descriptor, &borrowed_terminal.before) != 0)
    fail("cannot use this terminal: {}. Pipe the output", errno_text());
  size_.has_unicode = expects_utf8(borrowed_terminal.before);
  resize();
  struct sigaction ours {};
  ours.sa_handler = suspend_screen;
  ours.sa_flags = SA_RESTART | SA_NODEFER;
  sigaction(SIGTSTP, &ours, &borrowed_terminal.on_suspend);
  enter_screen();
}

Terminal::~Terminal() {
  sigaction(SIGTSTP, &borrowed_terminal.on_suspend, nullptr);
  leave_screen();
}

std::vector<Keystroke> Terminal::read_keys() const {
  std::string typed;
  std::array<char, 256> block{};
  pollfd keyboard{input_, POLLIN, 0};
  while (poll(&keyboard, 1, ends_inside_a_key(typed) ? kEscapeDelayMs : 0) > 0) {
    const ssize_t got = read(input_, block.data(), block.size());
    if (got <= 0) break;
    typed.append(block.data(), static_cast<size_t>(got));
  }
  return keystrokes_in(typed);
}

void Terminal::resize() {
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  size_.width = extent(window.ws_col, "COLUMNS", 80);
  size_.height = extent(window.ws_row, "LINES", 24);
  shown_.assign(size_.height, "");
}

void Terminal::draw(const std::vector<ScreenLine>& rows) {
  std::string changes;
  for (size_t row = 0; row < shown_.size(); ++row) {
    const ScreenLine line = row < rows.size() ? rows[row] : ScreenLine{};
    std::string text = size_.has_unicode ? line.text : in_ascii(line.text);
    if (line.style != ScreenLine::Style::plain) text = pad_right(text, size_.width);
    text =
        fmt::format("\x1b[{};1H\x1b[K\x1b[{}m{}\x1b[m", row + 1, attributes_of(line.style), text);
    if (text != shown_[row]) changes += text;
    shown_[row] = std::move(text);
  }
  send_to_terminal(changes);
}

}  // namespace kvmscope
