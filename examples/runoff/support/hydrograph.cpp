// Lays out a hydrograph's axes and lines as SVG.
#include "hydrograph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

namespace examples::runoff {
namespace {

using reprise::data::Date;
using reprise::data::Period;

constexpr double kWidth = 1100, kHeight = 400;
constexpr double kLeft = 76, kRight = kWidth - 36, kTop = 48, kBottom = kHeight - 36;
constexpr int kMostLevels = 6;
constexpr int kMostDates = 10;
// They differ in lightness too, so they stay apart in grey and for the colour-blind.
constexpr std::string_view kObservedColour = "#1f3a5f";
constexpr std::string_view kSimulatedColour = "#f28e2b";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool is_markup = c == '<' || c == '>' || c == '&';
    result += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string label(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view style = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\"{}>{}</text>\n", x, y,
                     anchor, style, escaped(text));
}

std::string line(double x1, double y1, double x2, double y2, std::string_view colour,
                 int width = 1) {
  return fmt::format(
      "<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\" stroke-width=\"{}\"/>\n", x1, y1, x2,
      y2, colour, width);
}

/// The vertical axis, from one multiple of a round step to another. It includes 0.
class Levels {
 public:
  explicit Levels(const Simulation& simulation) {
    double low = 0, high = 0;
    for (const std::vector<float>* series : {&simulation.observed, &simulation.simulated}) {
      for (const double value : *series) {
        if (!std::isfinite(value)) continue;
        low = std::min(low, value);
        high = std::max(high, value);
      }
    }
    if (low == high) high = 1;
    const double least_step = (high - low) / kMostLevels;
    const double power = std::pow(10, std::floor(std::log10(least_step)));
    for (const int multiple : {10, 5, 2, 1}) {
      if (multiple * power >= least_step) step_ = multiple * power;
    }
    // Below zero the axis ends at the data, so that a slight undershoot does not cost a whole step.
    low_ = low;
    high_ = std::ceil(high / step_) * step_;
  }

  double y(double value) const {
    return kBottom - (kBottom - kTop) * (value - low_) / (high_ - low_);
  }

  std::string draw() const {
    std::string svg;
    for (auto i = std::llround(std::ceil(low_ / step_)); i <= std::llround(high_ / step_); ++i) {
      const double level = static_cast<double>(i) * step_;
      svg += line(kLeft, y(level), kRight, y(level), i == 0 ? "#888" : "#e4e4e4");
      svg += label(kLeft - 8, y(level) + 4, "end", fmt::format("{:.6g}", level));
    }
    return svg;
  }

 private:
  double low_, high_, step_ = 1;
};

double x_of(std::int64_t day, Period period) {
  const auto last = static_cast<double>(std::max<std::int64_t>(period.days() - 1, 1));
  return kLeft + (kRight - kLeft) * static_cast<double>(day) / last;
}

/// Marks the starts of years or months, or in a short period every few days.
std::string draw_dates(Period period) {
  const std::int64_t least_days = period.days() / kMostDates + 1;
  std::int64_t months = 12 * (least_days / 365 + 1);
  for (const int fewer : {6, 3, 2, 1}) {
    if (std::int64_t{31} * fewer >= least_days) months = fewer;
  }
  const bool by_days = period.days() < 90;
  const std::size_t length = by_days ? 10 : months < 12 ? 7 : 4;

  std::string svg;
  for (std::int64_t i = 0; i < period.days(); ++i) {
    const Date date = period.first + i;
    const auto [year, month, day] = date.calendar();
    if (by_days ? i % least_days != 0 : day != 1 || (12 * year + month - 1) % months != 0) continue;
    const double x = x_of(i, period);
    svg += line(x, kTop, x, kBottom + 5, "#e4e4e4");
    svg += label(x, kBottom + 21, "middle", to_string(date).substr(0, length));
  }
  return svg;
}

/// The line breaks at a gap. A lone day is a dot.
std::string draw_series(std::string_view name, std::span<const float> values, Period period,
                        const Levels& levels, std::string_view colour) {
  std::string path;
  for (std::int64_t day = 0; day < std::ssize(values); ++day) {
    if (!std::isfinite(values[day])) continue;
    const bool starts = day == 0 || !std::isfinite(values[day - 1]);
    path += fmt::format("{}{:.2f} {:.1f}{}", starts ? 'M' : 'L', x_of(day, period),
                        levels.y(values[day]), starts ? "h0" : "");
  }
  return fmt::format(
      "<path id=\"{}\" d=\"{}\" stroke=\"{}\" fill=\"none\" stroke-opacity=\"0.9\" "
      "stroke-linecap=\"round\" stroke-linejoin=\"round\"/>\n",
      name, path, colour);
}

std::string draw_key(double x, std::string_view name, std::string_view colour) {
  return line(x, 24, x + 24, 24, colour, 3) + label(x + 30, 28, "start", name);
}

}  // namespace

std::string draw_hydrograph(const Simulation& simulation, const std::string& quantity) {
  std::string title = "Basin " + simulation.basin;
  for (const Metric& metric : {kNse, kKge}) {
    const double score = metric(simulation.agreement);
    if (!std::isnan(score)) title += fmt::format(", {} {:.2f}", metric.name, score);
  }
  const Levels levels(simulation);
  const Period period = simulation.period;

  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" "
      "viewBox=\"0 0 {0} {1}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#333\">\n"
      "<title>{2}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      kWidth, kHeight, escaped(title));
  svg += label(kLeft, 28, "start", title, " font-size=\"16\"");
  svg += label(-(kTop + kBottom) / 2, 20, "middle", quantity, " transform=\"rotate(-90)\"");
  svg += draw_dates(period) + levels.draw();
  svg += draw_series("observed", simulation.observed, period, levels, kObservedColour);
  svg += draw_series("simulated", simulation.simulated, period, levels, kSimulatedColour);
  svg += draw_key(kRight - 210, "observed", kObservedColour);
  svg += draw_key(kRight - 96, "simulated", kSimulatedColour);
  return svg + "</svg>\n";
}

}  // namespace examples::runoff
