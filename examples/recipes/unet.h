// A U-Net with one level, for images of any size.
#pragma once

#include <reprise/reprise.h>

namespace recipes {
using namespace reprise;

struct ConvBlock {
  nn::Conv2d conv;
  nn::InstanceNorm2d norm;
  REPRISE_FIELDS(conv, norm)

  ConvBlock(int in, int out) : conv(in, out, 3, {.bias = false}), norm(out, {.affine = true}) {}

  Tensor operator()(const Tensor& x) const {
    return relu(norm(conv(pad(x, {1, 1, 1, 1}, PadMode::reflect))));
  }
};

struct UNet {
  ConvBlock down{3, 4}, bottom{4, 8}, up{8, 4};
  nn::ConvTranspose2d widen{8, 4, 2, {.stride = 2}};
  nn::Conv2d head{4, 5, 1};
  REPRISE_FIELDS(down, bottom, up, widen, head)

  Tensor operator()(const Tensor& images) const {
    const Tensor skip = down(images);
    const Tensor wide = widen(bottom(max_pool2d(skip, 2)));
    const Tensor fitted =
        interpolate(wide, {.size = {skip.size(2), skip.size(3)}, .mode = Interpolation::bilinear});
    return head(up(cat({skip, fitted}, 1)));
  }

  // `masks` is [batch, height, width], with a class for each pixel.
  Tensor loss(const Tensor& images, const Tensor& masks) const {
    return cross_entropy((*this)(images), masks);
  }
};

}  // namespace recipes
