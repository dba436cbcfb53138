// Lets a test tell a trace as a few lines, which stand in the test beside the result.
#pragma once

#include <string>

#include "analysis/report_driver.hpp"
#include "base/output.hpp"

namespace kvmscope {

// Each line is "MICROSECONDS THREAD EVENT: BODY", with the body as the kernel prints it. A line
// that starts with "CPU:" is the kernel's mark for lost events.
std::unique_ptr<Pipeline> pipeline_for(std::string_view story);

// The closed exits of the story, in the order in which they closed.
std::vector<Exit> exits_of(Pipeline& pipeline);

// What these writers make of the report, one after the other.
using WriteReport = void (*)(const Report& report, bool is_first, Output& output);
std::string written(const Report& report, std::initializer_list<WriteReport> writers);

// The report of the whole story.
Report report_for(std::string_view story, std::string_view keys = "reason", size_t limit = 0,
                  size_t max_groups = 100);

}  // namespace kvmscope
