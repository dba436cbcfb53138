// The output formats of `events`.
#pragma once

#include <array>

#include "base/output.hpp"
#include "model/listing.hpp"

namespace kvmscope {

struct ListingFormat {
  std::string_view name;
  void (*write_event)(const ListedEvent& event, Output& output);
  void (*write_exit)(const ListedExit& exit, Output& output);
  void (*write_line)(const ListedLine& line, Output& output);
};

void write_event_text(const ListedEvent& event, Output& output);
void write_exit_text(const ListedExit& exit, Output& output);
void write_line_text(const ListedLine& line, Output& output);
void write_event_json(const ListedEvent& event, Output& output);
void write_exit_json(const ListedExit& exit, Output& output);
void write_line_json(const ListedLine& line, Output& output);

inline constexpr auto kListingFormats = std::to_array<ListingFormat>({
    {"text", write_event_text, write_exit_text, write_line_text},
    {"json", write_event_json, write_exit_json, write_line_json},
});

}  // namespace kvmscope
