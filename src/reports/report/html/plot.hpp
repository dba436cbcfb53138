// A plot over the report's time, with its marks and its gaps. Heights are shares of it, from the
// bottom. All text must have been escaped.
#pragma once

#include "reports/report/html/markup.hpp"

namespace kvmscope {

// 1, 2 or 5 times a power of ten, so that about `count` of them cover `range`.
double tick_step(double range, double count);

class Plot {
 public:
  Plot(Span time, const Report& report, std::string_view id, std::string_view title,
       double height = 220);

  void grid_line(double height, std::string_view label);
  // It is cut to the plot's time, and is at least `least_width` wide.
  void box(Span span, double bottom, double top, std::string_view colour, std::string_view tip = "",
           double least_width = 0);
  std::string describe(Span span) const;
  std::string finish(std::string legend);

 private:
  void draw_marks();
  void draw_tick(u64 time, std::string_view label);
  void draw_seconds();
  void draw_times_of_day();
  double x(u64 time) const;
  double y(double height) const;

  const Report& report_;
  Span time_;
  double height_;
  std::string svg_;
};

}  // namespace kvmscope
