// Xavier (Glorot) and Kaiming (He) initialisation.
#include "reprise/nn/init.h"

#include <algorithm>
#include <cmath>

#include "reprise/kernels/detail/fail.h"

namespace reprise::nn::init {
namespace {

double fan_of(const char* op, const Shape& shape, Fan fan) {
  if (shape.size() < 2) detail::fail("{}: the shape {} is not [out, in, ...].", op, shape);
  Shape others = shape;
  others.erase(fan == Fan::in ? 0 : 1);
  return static_cast<double>(std::max<std::int64_t>(others.product(), 1));
}

double xavier_stddev(const char* op, const Shape& shape, const XavierOptions& options) {
  return options.gain * std::sqrt(2 / (fan_of(op, shape, Fan::in) + fan_of(op, shape, Fan::out)));
}

double kaiming_stddev(const char* op, const Shape& shape, const KaimingOptions& options) {
  return options.gain / std::sqrt(fan_of(op, shape, options.fan));
}

Tensor uniform_with_stddev(const Shape& shape, double stddev, Generator* generator) {
  const double bound = std::numbers::sqrt3 * stddev;
  return uniform(shape, -bound, bound, {.generator = generator});
}

}  // namespace

Tensor xavier_uniform(const Shape& shape, const XavierOptions& options) {
  return uniform_with_stddev(shape, xavier_stddev("xavier_uniform", shape, options),
                             options.generator);
}

Tensor xavier_normal(const Shape& shape, const XavierOptions& options) {
  return normal(shape, 0, xavier_stddev("xavier_normal", shape, options),
                {.generator = options.generator});
}

Tensor kaiming_uniform(const Shape& shape, const KaimingOptions& options) {
  return uniform_with_stddev(shape, kaiming_stddev("kaiming_uniform", shape, options),
                             options.generator);
}

Tensor kaiming_normal(const Shape& shape, const KaimingOptions& options) {
  return normal(shape, 0, kaiming_stddev("kaiming_normal", shape, options),
                {.generator = options.generator});
}

}  // namespace reprise::nn::init
