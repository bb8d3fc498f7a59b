// Orthogonal initialisation, by the QR decomposition of a Gaussian matrix. It is apart from the
// other initialisers because Eigen is slow to compile.
#include <Eigen/Householder>
#include <Eigen/QR>
#include <algorithm>

#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/init.h"

namespace reprise::nn::init {

Tensor orthogonal(const Shape& shape, const OrthogonalOptions& options) {
  if (shape.size() < 2) detail::fail("orthogonal: the shape {} is not [out, in, ...].", shape);
  Tensor weight = randn(shape, {.generator = options.generator});
  if (weight.numel() == 0) return weight;
  const Eigen::Index rows = shape[0];
  const Eigen::Index columns = weight.numel() / rows;
  const Eigen::Index longer = std::max(rows, columns);
  const Eigen::Index shorter = std::min(rows, columns);

  Eigen::Map<Eigen::MatrixXf> tall(weight.span<float>().data(), longer, shorter);
  const Eigen::HouseholderQR<Eigen::MatrixXf> qr(tall);
  Eigen::MatrixXf q = Eigen::MatrixXf::Identity(longer, shorter);
  qr.householderQ().applyThisOnTheLeft(q);
  // Q is uniformly distributed only once R's diagonal is positive (Mezzadri, 2007).
  for (Eigen::Index j = 0; j < shorter; ++j) {
    tall.col(j) =
        q.col(j) * static_cast<float>(qr.matrixQR()(j, j) < 0 ? -options.gain : options.gain);
  }
  // Eigen's columns are the tensor's rows.
  const Tensor wide = reshape(weight, {shorter, longer});
  return contiguous(reshape(rows <= columns ? wide : transpose(wide), shape));
}

}  // namespace reprise::nn::init
