// Draws tracks and predicted paths as SVG.
#include "picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <string_view>
#include <vector>

namespace examples::trajectory {
namespace {

using Path = std::vector<Point>;

constexpr double kSide = 720;  // Pixels.
constexpr double kMarginMetres = 12;
constexpr double kScaleBarMetres = 10;

struct Pen {
  std::string_view name, label, colour;
  double width;
};

constexpr Pen kOthers{"other", "other tracks", "#9aa0a6", 1.5};
constexpr Pen kPast{"past", "the target's past", "#202124", 3};
constexpr Pen kTruth{"truth", "what it then did", "#0072b2", 1.5};
constexpr Pen kPrediction{"prediction", "predictions", "#e69f00", 1.5};

/// A square view of some points.
class Canvas {
 public:
  explicit Canvas(const Path& points) {
    const auto [left, right] = std::ranges::minmax(points, {}, &Point::x);
    const auto [bottom, top] = std::ranges::minmax(points, {}, &Point::y);
    centre_ = {(left.x + right.x) / 2, (bottom.y + top.y) / 2};
    scale_ = kSide / (std::max(right.x - left.x, top.y - bottom.y) + 2 * kMarginMetres);
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{0}" viewBox="0 0 {0} {0}" )"
        R"(font-family="sans-serif" font-size="14">)",
        kSide);
    add(R"(<rect width="100%" height="100%" fill="white"/>)");
  }

  /// Draws a path with a dot at its end.
  void draw(const Path& path, const Pen& pen) {
    std::string points;
    for (const Point point : path) points += fmt::format("{:.1f},{:.1f} ", x(point), y(point));
    add(R"(<polyline class="{}" points="{}" fill="none" stroke="{}" stroke-width="{}"/>)", pen.name,
        points, pen.colour, pen.width);
    add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" fill="{}"/>)", x(path.back()), y(path.back()),
        pen.colour);
  }

  std::string finish() && {
    double baseline = 0;
    for (const Pen& pen : {kPast, kTruth, kPrediction, kOthers}) {
      baseline += 22;
      add_key(baseline, 24, pen);
    }
    const std::string label = fmt::format("{} m", kScaleBarMetres);
    add_key(kSide - 14, kScaleBarMetres * scale_, {"", label, "black", 2});
    add("</svg>");
    return std::move(text_);
  }

 private:
  double x(Point point) const { return kSide / 2 + (point.x - centre_.x) * scale_; }
  double y(Point point) const { return kSide / 2 - (point.y - centre_.y) * scale_; }

  void add_key(double baseline, double length, const Pen& pen) {
    add(R"(<path d="M14 {}h{:.1f}" stroke="{}" stroke-width="{}"/>)", baseline - 5, length,
        pen.colour, pen.width);
    add(R"(<text x="{:.1f}" y="{}">{}</text>)", length + 22, baseline, pen.label);
  }

  template <class... Args>
  void add(fmt::format_string<Args...> element, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), element, std::forward<Args>(args)...);
    text_ += '\n';
  }

  Point centre_;
  double scale_;
  std::string text_;
};

Path seen_between(const Track& track, std::int64_t first, std::int64_t end) {
  Path path;
  for (std::int64_t step = first; step < end; ++step) {
    if (track.seen[step]) path.push_back(track.at[step]);
  }
  return path;
}

}  // namespace

std::string draw_scene(const Recording& recording, const reprise::Tensor& paths) {
  const Track& target = recording.front();
  const Point origin = target.at[kNow];
  Path shown = seen_between(target, 0, kSteps);
  std::vector<Path> predictions(paths.size(0), Path{origin});
  for (std::int64_t mode = 0; mode < paths.size(0); ++mode) {
    const std::vector<float> values = paths[mode].to_vector();
    for (std::size_t i = 0; i < values.size(); i += 2) {
      shown.push_back({origin.x + values[i], origin.y + values[i + 1]});
      predictions[mode].push_back(shown.back());
    }
  }

  Canvas canvas(shown);
  for (const Track& other : std::span(recording).subspan(1)) {
    canvas.draw(seen_between(other, 0, kPastSteps), kOthers);
  }
  for (const Path& prediction : predictions) canvas.draw(prediction, kPrediction);
  canvas.draw(seen_between(target, kNow, kSteps), kTruth);
  canvas.draw(seen_between(target, 0, kPastSteps), kPast);
  return std::move(canvas).finish();
}

}  // namespace examples::trajectory
