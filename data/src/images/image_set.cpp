// A set of labelled images, held in memory or decoded from files on demand.
#include "images/decode.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/data/images.h"

namespace reprise::data {
namespace {

constexpr const char* kName = "ImageSet";

Tensor checked_labels(const Tensor& labels, std::int64_t count) {
  detail::require_shape(kName, labels, {count}, "the labels");
  if (is_floating(labels.dtype())) {
    detail::fail("{}: the labels are float32, but must be integers.", kName);
  }
  return contiguous(labels.to(Device::cpu()).to(DType::int64));
}

}  // namespace

ImageSet::ImageSet(const Tensor& pixels, const Tensor& labels) {
  detail::require_type(kName, pixels, DType::uint8, "the pixels");
  const bool has_rank = pixels.rank() == 3 || pixels.rank() == 4;
  if (!has_rank || pixels.size(1) * pixels.size(-2) * pixels.size(-1) == 0) {
    detail::fail(
        "{}: the pixels are {}, but must be [N, C, H, W] or [N, H, W], where only N may be 0.",
        kName, pixels.shape());
  }
  labels_ = checked_labels(labels, pixels.size(0));
  pixels_ = contiguous((pixels.rank() == 3 ? unsqueeze(pixels, 1) : pixels).to(Device::cpu()));
  channels_ = pixels_.size(1);
}

ImageSet::ImageSet(std::vector<std::filesystem::path> files, const Tensor& labels, int channels)
    : labels_(checked_labels(labels, std::ssize(files))),
      files_(std::make_shared<std::vector<std::filesystem::path>>(std::move(files))),
      channels_(channels) {
  if (channels != 1 && channels != 3) {
    detail::fail("{}: files are decoded to 1 or 3 channels, not {}.", kName, channels);
  }
}

Tensor ImageSet::pixels(std::int64_t index) const {
  if (index < 0 || index >= size()) {
    detail::fail("{}: there is no image {}; it has {}.", kName, index, size());
  }
  return files_ ? detail::decode_image((*files_)[index], static_cast<int>(channels_))
                : pixels_[index];
}

std::string ImageSet::describe(std::int64_t index) const {
  const bool has_file = files_ && index >= 0 && index < size();
  return has_file ? (*files_)[index].string() : fmt::format("image {}", index);
}

}  // namespace reprise::data
