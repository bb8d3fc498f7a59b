// Sums and weighted means over the ranks. Gradients go by bucketed all-reduce.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "distributed/exchange.h"
#include "profile/time_budget.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/detail/row_gradient.h"
#include "reprise/core/group.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/settings.h"

namespace reprise::distributed {
namespace {

using detail::Collective;
using detail::Connection;
using detail::fail;
using detail::Layout;
using detail::TensorAccess;

constexpr const char* kAverage = "average";

void check_weight(const Operand& weight) {
  if (weight.is_tensor()) return detail::require_shape(kAverage, weight.tensor(), {}, "the weight");
  if (const auto number = weight.number().as<double>(); !std::isfinite(number) || number < 0) {
    fail("average: the weight is {}, but must be finite and at least 0.", number);
  }
}

Tensor as_tensor(const Operand& weight, Device device) {
  if (weight.is_tensor()) return weight.tensor().detach().to(DType::float32);
  return full({}, weight.number().as<double>(), {.device = device});
}

Tensor share_of(const Tensor& part, const Tensor& total) {
  return where(total > 0, part / total, 0);
}

/// The parameters' gradients, in the form in which they travel.
class Shipment {
 public:
  Shipment(const char* op, Gradients& gradients, const GradientOptions& options)
      : bucket_bytes_(options.bucket_bytes) {
    for (auto& [leaf, gradient, form, rows] : TensorAccess::entries(gradients)) {
      if (leaf->kind != detail::Node::Kind::parameter) continue;  // An input's stays on its rank.
      if (rows != nullptr) gradient = std::exchange(rows, nullptr)->expanded(gradient);
      gradient = gradient.detach();  // An average over ranks has no gradient.
      Tensor sent = gradient;
      if (form != nullptr && !options.dense_gradients) {
        sent = form->packed(gradient);
        layout_.add(std::as_bytes(std::span(form->description())));
      } else if (form != nullptr && form->is_packed(gradient)) {
        fail(
            "{}: the sparse parameter of shape {} has gradients for its kept weights alone. Pass "
            "dense_gradients to backward too.",
            op, form->shape());
      }
      layout_.add(sent.shape());
      items_.push_back({&gradient, sent.shape(), sent,
                        (form != nullptr ? form->shape() : sent.shape()).size() > 1});
    }
    if (items_.empty()) {
      fail("{}: no parameter has a gradient. A rank without a batch takes part with zeros.", op);
    }
  }

  /// Every rank's weight, added up. It goes first, so ranks with other models fail before any
  /// bucket.
  Tensor meet(const std::shared_ptr<Connection>& connection, const Tensor& weight) const {
    Tensor total = clone(weight);
    exchange(connection, detail::kWaitForRanks, total, Collective::Kind::sum, layout_);
    return total;
  }

  /// Leaves in place of each gradient the sum over the ranks of `factor` times theirs.
  void send(const std::shared_ptr<Connection>& connection, const char* op, const Operand& factor) {
    std::vector<Bucket> buckets = make_buckets();
    for (Bucket& bucket : buckets) fill(op, bucket, factor);
    const auto launch = [&](const Bucket& bucket, detail::Part part) {
      exchange(connection, op, bucket.numbers, Collective::Kind::sum, layout_, 0, part);
    };
    for (const Bucket& bucket : buckets) launch(bucket, detail::Part::start);
    for (const Bucket& bucket : buckets) {
      launch(bucket, detail::Part::meeting);
      launch(bucket, detail::Part::end);
    }
    for (Bucket& bucket : buckets) unpack(bucket);
  }

  Device device() const { return items_.front().sent.device(); }

 private:
  struct Item {
    Tensor* gradient;
    Shape shape;
    Tensor sent;
    bool is_matrix;
  };

  struct Bucket {
    std::span<Item> items;
    std::int64_t count = 0;
    Tensor numbers = {};
  };

  /// The gradients are in about the order in which the backward pass finishes them. With several
  /// buckets the first travel meanwhile, but each costs two round trips.
  std::vector<Bucket> make_buckets() {
    // Norms are often declared far from where they are used, and would hold back all that follows.
    std::ranges::stable_partition(items_, [](const Item& item) { return item.is_matrix; });
    constexpr std::int64_t kBucketsWanted = 8, kLeastWorthABucket = 32 << 10;
    // An embedding table may outweigh all the rest, which must still leave in several buckets.
    std::int64_t total = 0, largest = 0;
    for (const Item& item : items_) {
      total += item.shape.product();
      largest = std::max(largest, item.shape.product());
    }
    const auto allowed = static_cast<std::int64_t>(bucket_bytes_ / size_of(dtype_));
    const std::int64_t most =
        std::min(allowed, std::max((total - largest) / kBucketsWanted, kLeastWorthABucket));
    std::vector<Bucket> buckets;
    for (Item& item : items_) {
      const std::int64_t count = item.shape.product();
      if (buckets.empty() || buckets.back().count + count > most) buckets.push_back({{&item, 0}});
      Bucket& last = buckets.back();
      last = {{last.items.data(), last.items.size() + 1}, last.count + count};
    }
    return buckets;
  }

  /// The gradients are row-major in a bucket, since the layout that a backward kernel gives may
  /// depend on the rank's batch.
  static void for_each_place(const Bucket& bucket, const auto& visit) {
    std::int64_t start = 0;
    for (Item& item : bucket.items) {
      const std::int64_t end = start + item.shape.product();
      visit(item, reshape(slice(bucket.numbers, 0, std::exchange(start, end), end), item.shape));
    }
  }

  void fill(const char* op, Bucket& bucket, const Operand& factor) const {
    bucket.numbers = detail::allocate(op, {bucket.count}, dtype_, bucket.items[0].sent.device());
    for_each_place(bucket, [&](Item& item, const Tensor& place) {
      detail::map_into(op, detail::fn::id<detail::fn::Multiply<float>>, place,
                       {std::exchange(item.sent, {}), factor});
      *item.gradient = place;  // So that its own memory is free for the next bucket.
    });
  }

  /// The gradients become views of the bucket, so float32 is not copied back.
  static void unpack(Bucket& bucket) {
    bucket.numbers = bucket.numbers.to(DType::float32);
    for_each_place(bucket, [](Item& item, const Tensor& place) { *item.gradient = place; });
  }

  DType dtype_ = precision() == Precision::bf16 ? DType::bfloat16 : DType::float32;
  std::size_t bucket_bytes_;
  std::vector<Item> items_;
  Layout layout_;
};

}  // namespace

void Group::average(Gradients& gradients, const Operand& weight,
                    const GradientOptions& options) const {
  check_weight(weight);
  if (!connection_) return;
  Shipment shipment(kAverage, gradients, options);
  const Tensor mine = as_tensor(weight, shipment.device());
  shipment.send(connection_, kAverage, share_of(mine, shipment.meet(connection_, mine)));
}

void Group::sum(Gradients& gradients, const GradientOptions& options) const {
  constexpr const char* kOp = "sum over ranks";
  if (!connection_) return;
  Shipment shipment(kOp, gradients, options);
  shipment.meet(connection_, as_tensor(1, shipment.device()));
  shipment.send(connection_, kOp, 1);
}

Tensor Group::average(const Tensor& x, const Operand& weight) const {
  detail::require_float(kAverage, x, "the tensor");
  check_weight(weight);
  if (!connection_) return x.detach();
  const Tensor mine = reshape(as_tensor(weight, x.device()), {1});
  // The mean of an empty batch may be NaN, which its weight of 0 would not cancel.
  const Tensor sums = cat({where(mine > 0, reshape(x.detach(), {x.numel()}) * mine, 0), mine});
  exchange(connection_, kAverage, sums, Collective::Kind::sum, Layout().add(x.shape()));
  return reshape(share_of(slice(sums, 0, 0, -1), slice(sums, 0, -1)), x.shape());
}

}  // namespace reprise::distributed
