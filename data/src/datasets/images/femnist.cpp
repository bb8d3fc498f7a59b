// LEAF's FEMNIST: {"user_data": {WRITER: {"x": [[784 numbers], ...], "y": [label, ...]}, ...}}.
// The text is many times the size of its pixels, so it is parsed as it is read.
#include <cerrno>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "datasets/images/formats.h"
#include "reprise/core/creation.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

constexpr std::int64_t kFemnistSide = 28;
constexpr std::size_t kPixels = kFemnistSide * kFemnistSide;
constexpr std::string_view kCharacters =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

struct Samples {
  std::vector<std::uint8_t> pixels;
  std::vector<std::int64_t> labels;

  std::size_t images() const { return pixels.size() / kPixels; }
};

class Parser final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Parser(std::string file, Samples& samples) : file_(std::move(file)), samples_(samples) {}

  bool null() override { return other("null"); }
  bool boolean(bool) override { return other("true or false"); }
  bool binary(binary_t&) override { return other("bytes"); }
  bool string(string_t& text) override { return other(excerpt(text)); }
  bool number_integer(number_integer_t value) override {
    return number(static_cast<double>(value));
  }
  bool number_unsigned(number_unsigned_t value) override {
    return number(static_cast<double>(value));
  }
  bool number_float(number_float_t value, const string_t&) override { return number(value); }

  bool start_object(std::size_t) override {
    if (list_ != List::none) other("an object");
    return enter();
  }

  bool key(string_t& name) override {
    if (depth_ == kTop) in_data_ = name == "user_data";
    if (in_data_ && depth_ == kWriters) {
      writer_ = excerpt(name);
      first_ = samples_.images();
    }
    if (in_data_ && depth_ == kWriter) {
      list_ = name == "x" ? List::images : name == "y" ? List::labels : List::none;
    }
    return true;
  }

  bool end_object() override {
    if (depth_-- != kWriter || !in_data_) return true;
    list_ = List::none;
    if (samples_.labels.size() != samples_.images()) {
      refuse(fmt::format("there are {} images but {} labels", samples_.images() - first_,
                         samples_.labels.size() - first_));
    }
    return true;
  }

  bool start_array(std::size_t) override {
    if (list_ != List::none && depth_ >= value_depth()) other("a list");
    image_start_ = samples_.pixels.size();
    return enter();
  }

  bool end_array() override {
    const std::size_t count = samples_.pixels.size() - image_start_;
    if (depth_-- == kImage && list_ == List::images && count != kPixels) {
      refuse(fmt::format("image {} has {} numbers, but must have {}",
                         image_start_ / kPixels - first_ + 1, count, kPixels));
    }
    return true;
  }

  bool parse_error(std::size_t, const std::string&,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    fail("{}: this is not whole JSON in UTF-8:{}.", file_,
         message.substr(message.find(']') + 1, message.find(';') - message.find(']') - 1));
  }

 private:
  enum class List : std::uint8_t { none, images, labels };
  // The nesting depth, in open objects and lists, within each part of the file.
  static constexpr int kTop = 1, kWriters = 2, kWriter = 3, kList = 4, kImage = 5;
  static constexpr int kDeepest = 64;

  int value_depth() const { return list_ == List::images ? kImage : kList; }

  bool enter() {
    if (++depth_ > kDeepest) fail("{}: it nests more than {} deep.", file_, kDeepest);
    return true;
  }

  bool number(double value) {
    if (list_ == List::none) return true;
    const bool is_pixel = list_ == List::images;
    const double most = is_pixel ? 1 : static_cast<double>(kCharacters.size() - 1);
    if (depth_ != value_depth() || value < 0 || value > most ||
        (!is_pixel && value != std::floor(value))) {
      return other(fmt::format("{}", value));
    }
    if (is_pixel) {
      constexpr double kSlack = 1e-3;  // A level that was divided by 255 must come back as it was.
      samples_.pixels.push_back(static_cast<std::uint8_t>(255 * (1 - value) + kSlack));
    } else {
      samples_.labels.push_back(static_cast<std::int64_t>(value));
    }
    return true;
  }

  bool other(const std::string& found) const {
    if (list_ == List::none) return true;
    refuse(list_ == List::images ? "expected lists of numbers from 0 to 1 in \"x\", found " + found
                                 : "expected whole numbers from 0 to 61 in \"y\", found " + found);
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    fail("{}: writer {}: {}.", file_, writer_, cause);
  }

  std::string file_, writer_;
  Samples& samples_;
  int depth_ = 0;
  bool in_data_ = false;
  List list_ = List::none;
  std::size_t first_ = 0;        // The writer's first sample.
  std::size_t image_start_ = 0;  // A position in `samples_.pixels`.
};

data::ImageSet read_femnist_split(const Paths& files) {
  if (files.empty()) return {};
  Samples samples;
  for (const std::filesystem::path& path : files) {
    std::ifstream stream(path, std::ios::binary);
    if (!stream) {
      fail("{}: cannot open the file: {}.", path.string(), std::generic_category().message(errno));
    }
    const std::size_t before = samples.images();
    Parser parser(path.string(), samples);
    nlohmann::json::sax_parse(stream, &parser);
    if (samples.images() == before) {
      fail("{}: expected LEAF's FEMNIST, with images under \"user_data\", but found none.",
           path.string());
    }
  }
  return {tensor(samples.pixels, {samples.images(), 1, kFemnistSide, kFemnistSide}),
          tensor(samples.labels)};
}

}  // namespace

data::ImageSplits read_femnist(const SplitPaths& files) {
  data::ImageSplits splits{.train = read_femnist_split(files.train),
                           .test = read_femnist_split(files.test)};
  for (const char character : kCharacters) splits.class_names.emplace_back(1, character);
  return splits;
}

}  // namespace reprise::detail
