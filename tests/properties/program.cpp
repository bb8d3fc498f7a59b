#include "properties/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>
#include <utility>

#include "reprise/core/core.h"

namespace reprise::test {
namespace {

using Role = Input::Role;
using Filter = std::function<bool(const Tensor&)>;

constexpr int kMostAxes = 4;
constexpr std::int64_t kSmall = 300;  // Elements.
constexpr DType kFloat = DType::float32;
constexpr DType kTypes[] = {kFloat, DType::int64, DType::int32, DType::uint8, DType::boolean};

DType sum_type(DType dtype) { return std::max(dtype, DType::int64); }

Dims with(Dims dims, int axis, std::int64_t value) {
  dims[axis] = value;
  return dims;
}

Array broadcast(const Array& x, const Shape& shape) {
  return reference::tabulate(shape, [&](const Dims& at) { return x[at]; });
}

/// The number of elements in the broadcast of two shapes, if there is one.
std::optional<std::int64_t> broadcast_size(Shape a, Shape b) {
  while (a.size() < b.size()) a.insert(0, 1);
  while (b.size() < a.size()) b.insert(0, 1);
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a.product();
}

const void* memory_of(const Tensor& x) { return static_cast<kernels::In>(x).storage; }

/// What an op asks of its first operand.
struct Needs {
  std::optional<DType> dtype = std::nullopt;
  int min_rank = 0;
  bool elements = false;
};

/// Finds operands among the values so far, or makes inputs to fit. It runs each statement on a
/// sample, which tells the shape, layout and aliasing of its value.
class Builder : public Choices {
 public:
  Builder(Program& program, std::int64_t large, bool is_single_op)
      : program_(program), large_(large), is_single_op_(is_single_op) {}

  void read(const Row& row) { Choices::operator=(Choices(row)); }

  Shape shape(int value) const { return samples_[value].shape(); }
  DType dtype(int value) const { return samples_[value].dtype(); }

  std::int64_t length() { return among({2, 1, 3, 1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 0}); }
  int axis(int value) { return below(shape(value).size()); }
  /// An axis as a caller may give it.
  int dim(int axis, int rank) { return one_in(2) ? axis - rank : axis; }

  Dims permutation(int rank) {
    Dims order;
    for (int axis = 0; axis < rank; ++axis) order.insert(axis - below(axis + 1), axis);
    return order;
  }

  /// A shape that broadcasts to this one.
  Shape narrowed(Shape shape) {
    for (std::int64_t& size : shape) size = one_in(4) ? 1 : size;
    while (!shape.empty() && one_in(4)) shape.erase(0);
    return shape;
  }

  int any(const Needs& needs = {}) {
    const auto found = reuse([&](const Tensor& x) {
      return x.dtype() == needs.dtype.value_or(x.dtype()) && x.rank() >= needs.min_rank &&
             (x.numel() > 0 || !needs.elements);
    });
    return found ? *found : input(random_shape(needs), needs.dtype);
  }

  /// One that broadcasts with this shape, in either direction.
  int partner(const Shape& other, std::optional<DType> dtype = std::nullopt) {
    const auto fits = [&](const Shape& shape) {
      return broadcast_size(shape, other).value_or(limit() + 1) <= limit();
    };
    const auto found = reuse(
        [&](const Tensor& x) { return x.dtype() == dtype.value_or(x.dtype()) && fits(x.shape()); });
    if (found) return *found;
    Shape wider = other;
    for (std::int64_t& size : wider) size = size == 1 && one_in(2) ? length() : size;
    return input(narrowed(fits(wider) ? wider : other), dtype);
  }

  int shaped(const Shape& shape, std::optional<DType> dtype = std::nullopt) {
    const auto found = reuse([&](const Tensor& x) {
      return x.dtype() == dtype.value_or(x.dtype()) && x.shape() == shape;
    });
    return found ? *found : input(shape, dtype);
  }

  int index(const Shape& shape, std::int64_t bound) {
    return add_input({.dtype = among({DType::int64, DType::int32}),
                      .shape = shape,
                      .index_bound = std::max<std::int64_t>(bound, 1)});
  }

  /// State or else a temporary, or a view of one. Where none is found it is new state.
  int writable(bool wants_state) {
    const auto found = reuse([&](const Tensor& x) {
      return !read_only_.contains(memory_of(x)) && std::ranges::count(x.strides(), 0) == 0 &&
             state_.contains(memory_of(x)) == wants_state;
    });
    if (found) return *found;
    return add_input({.role = Role::state, .dtype = random_type(), .shape = shape(any())});
  }

  int differentiable() {
    const auto found = reuse([](const Tensor& x) { return x.requires_grad(); });
    return found ? *found : add_input({.role = Role::parameter, .shape = shape(any())});
  }

  /// In the text, $0 stands for the first operand, and so on.
  int add(Statement statement) {
    Tensors operands;
    for (int& operand : statement.operands) {
      if (is_stale_[operand]) operand = detached(operand);
      const std::string mark = fmt::format("${}", operands.size());
      statement.text.replace(statement.text.find(mark), mark.size(), fmt::format("v{}", operand));
      operands.push_back(samples_[operand]);
    }
    // It is listed before it runs, in case it throws.
    const Statement& added = program_.statements.emplace_back(std::move(statement));
    return add_sample(added.run ? added.run(operands) : zeros({}));
  }

  /// A write may destroy what an earlier op has saved, so no later gradient passes through those.
  void note_write() {
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      if (program_.statements[i].input || !samples_[i].requires_grad()) continue;
      samples_[i] = samples_[i].detach();
      is_stale_[i] = true;
    }
  }

 private:
  std::int64_t limit() const { return 2 * std::max(large_, kSmall); }

  DType random_type() { return is_single_op_ || one_in(5) ? among(kTypes) : kFloat; }

  Shape random_shape(const Needs& needs) {
    const int rank = std::max(needs.min_rank, among({0, 1, 1, 2, 2, 2, 3, 3, kMostAxes}));
    Shape shape;
    while (shape.size() < rank) {
      const std::int64_t size = std::max<std::int64_t>(length(), needs.elements ? 1 : 0);
      shape.push_back(shape.product() * size <= kSmall ? size : 1);
    }
    if (shape.product() > 0 && rank > 0 && one_in(is_single_op_ ? 16 : 3)) {
      const int axis = below(rank);
      shape[axis] += (large_ / 4 + below(large_)) / with(shape, axis, 1).product();
    }
    return shape;
  }

  /// Mostly the latest value that fits, which makes long chains.
  std::optional<int> reuse(const Filter& fits) {
    if (is_single_op_ ? !one_in(8) : one_in(5)) return std::nullopt;
    std::vector<int> candidates;
    for (int value = static_cast<int>(samples_.size()) - 1; value >= 0; --value) {
      const Tensor& x = samples_[value];
      if (x.rank() > kMostAxes || x.numel() > limit() || !fits(x)) continue;
      if (value != picked_ || one_in(4)) candidates.push_back(value);
    }
    if (candidates.empty()) return std::nullopt;
    return picked_ = one_in(3) ? among(candidates) : candidates.front();
  }

  int input(const Shape& shape, std::optional<DType> dtype) {
    Input input{.dtype = dtype ? *dtype : random_type(), .shape = shape};
    if (!is_single_op_) input.role = among({Role::argument, Role::state, Role::parameter});
    if (input.role == Role::parameter && input.dtype != kFloat) input.role = Role::argument;
    return add_input(std::move(input));
  }

  void lay_out(Input& input) {
    const int rank = input.shape.size();
    input.order = input.memory_shape = input.shape;
    std::iota(input.order.begin(), input.order.end(), 0);
    if (one_in(3)) input.order = permutation(rank);
    const bool is_dense = !one_in(2);
    for (int axis = 0; axis < rank; ++axis) {
      Input::Cut cut{.count = input.shape[axis]};
      if (!is_dense) {
        cut.start = among({0, 0, 1, 3});
        cut.step = among({1, 1, 1, 2});
        if (input.role == Role::argument && one_in(5)) cut.count = 1;
      }
      input.memory_shape[input.order[axis]] = cut.start + cut.count * cut.step;
      input.cuts.push_back(cut);
    }
  }

  int add_input(Input input) {
    lay_out(input);
    Tensor sample = input.view_of(zeros(input.memory_shape, {.dtype = input.dtype}));
    if (input.role == Role::parameter) sample = track(Parameter(sample).value());
    (input.role == Role::state ? state_ : read_only_).insert(memory_of(sample));
    constexpr const char* kRoles[] = {"argument", "state", "parameter"};
    std::string text =
        fmt::format("{} {} {} with strides {}", kRoles[static_cast<int>(input.role)],
                    to_string(input.dtype), to_string(input.shape), to_string(sample.strides()));
    program_.statements.push_back(
        {.text = std::move(text), .dtype = input.dtype, .input = std::move(input)});
    return picked_ = add_sample(sample);
  }

  int detached(int value) {
    program_.statements.push_back({.text = fmt::format("v{}.detach()", value),
                                   .operands = {value},
                                   .run = [](const Tensors& x) { return x[0].detach(); }});
    return add_sample(samples_[value]);
  }

  int add_sample(Tensor sample) {
    samples_.push_back(std::move(sample));
    is_stale_.push_back(false);
    return static_cast<int>(samples_.size()) - 1;
  }

  Program& program_;
  std::int64_t large_;
  bool is_single_op_;
  Tensors samples_;
  std::vector<bool> is_stale_;
  std::set<const void*> read_only_, state_;
  int picked_ = -1;  // Seldom taken twice running, or most ops would be x + x.
};

// Element-wise ops. Some are wrapped so as to stay in their domain: NaN would spread through a
// program and hide every difference.

enum class Gives { promoted, floats, bools };

DType result_type(Gives gives, DType promoted) {
  return gives == Gives::promoted ? promoted : gives == Gives::floats ? kFloat : DType::boolean;
}

struct Unary {
  const char* text;
  Gives gives;
  Tensor (*run)(const Tensor&);
  double (*reference)(double);
  int roundings = 0;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

constexpr Unary kUnary[] = {
    {"abs($0)", Gives::promoted, abs, [](double x) { return std::abs(x); }},
    {"relu($0)", Gives::promoted, relu, [](double x) { return std::max(x, 0.0); }},
    {"square($0)", Gives::promoted, square, [](double x) { return x * x; }},
    {"sign($0)", Gives::promoted, sign, [](double x) -> double { return (x > 0) - (x < 0); }},
    {"floor($0)", Gives::promoted, floor, [](double x) { return std::floor(x); }},
    {"round($0)", Gives::promoted, round, [](double x) { return std::nearbyint(x); }},
    {"clone($0)", Gives::promoted, clone, [](double x) { return x; }},
    {"tanh($0)", Gives::floats, tanh, [](double x) { return std::tanh(x); }},
    {"sigmoid($0)", Gives::floats, sigmoid, logistic},
    {"silu($0)", Gives::floats, silu, [](double x) { return x * logistic(x); }},
    {"softplus($0)", Gives::floats, softplus, [](double x) { return std::log1p(std::exp(x)); }},
    {"sin($0)", Gives::floats, sin, [](double x) { return std::sin(x); }, 1},
    {"gelu($0)", Gives::floats, gelu,
     [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"clamp($0, -0.5, 1.5)", Gives::floats, [](const Tensor& x) { return clamp(x, -0.5, 1.5); },
     [](double x) { return std::clamp(x, -0.5, 1.5); }},
    {"exp(clamp_max($0, 2.0))", Gives::floats,
     [](const Tensor& x) { return exp(clamp_max(x, 2.0)); },
     [](double x) { return std::exp(std::min(x, 2.0)); }},
    {"log1p(abs($0))", Gives::floats, [](const Tensor& x) { return log1p(abs(x)); },
     [](double x) { return std::log1p(std::abs(x)); }},
    {"rsqrt(abs($0) + 0.5)", Gives::floats, [](const Tensor& x) { return rsqrt(abs(x) + 0.5); },
     [](double x) { return 1 / std::sqrt(std::abs(x) + 0.5); }}};

void unary(Builder& b) {
  const Unary op = b.among(kUnary);
  const int x = b.any();
  b.add({op.text,
         {x},
         result_type(op.gives, b.dtype(x)),
         [=](const Tensors& t) { return op.run(t[0]); },
         [=](const Arrays& a) {
           return reference::map(a, [&](const Lane& e) { return op.reference(e[0]); });
         },
         op.roundings});
}

struct Binary {
  const char* text;
  Gives gives;
  Tensor (*run)(const Operand&, const Operand&);
  double (*reference)(double, double);
};

constexpr Binary kBinary[] = {
    {"{} + {}", Gives::promoted, operator+, [](double x, double y) { return x + y; }},
    {"{} * {}", Gives::promoted, operator*, [](double x, double y) { return x * y; }},
    {"{} - {}", Gives::promoted, operator-, [](double x, double y) { return x - y; }},
    {"maximum({}, {})", Gives::promoted, maximum,
     [](double x, double y) { return std::max(x, y); }},
    {"minimum({}, {})", Gives::promoted, minimum,
     [](double x, double y) { return std::min(x, y); }},
    {"{} / maximum({}, 0.5)", Gives::floats,
     [](const Operand& x, const Operand& y) {
       return y.is_tensor() ? x / maximum(y, 0.5) : x / y;  // The numbers are larger already.
     },
     [](double x, double y) { return x / std::max(y, 0.5); }},
    {"{} < {}", Gives::bools, operator<, [](double x, double y) -> double { return x < y; }},
    {"{} == {}", Gives::bools, operator==, [](double x, double y) -> double { return x == y; }}};

Binary binary_op(Builder& b) { return b.one_in(2) ? b.among(kBinary) : kBinary[b.below(3)]; }

void binary(Builder& b) {
  Binary op = binary_op(b);
  const int x = b.any();
  const int y = b.partner(b.shape(x));
  const DType promoted = std::max(b.dtype(x), b.dtype(y));
  if (promoted == DType::boolean && op.run == kBinary[2].run) op = kBinary[0];  // No bool - bool.
  b.add({fmt::format(fmt::runtime(op.text), "$0", "$1"),
         {x, y},
         result_type(op.gives, promoted),
         [=](const Tensors& t) { return op.run(t[0], t[1]); },
         [=](const Arrays& a) {
           return reference::map(a, [&](const Lane& e) { return op.reference(e[0], e[1]); });
         }});
}

void binary_with_number(Builder& b) {
  const Binary op = binary_op(b);
  const auto number = b.among<Scalar>({2, 0.75, 1.5});
  const bool is_first = b.one_in(2);
  const int x = b.any();
  const bool is_of_higher_kind = number.dtype() == kFloat || b.dtype(x) == DType::boolean;
  const Operand n = number;
  const auto value = number.as<double>();
  const std::string shown = to_string(number);
  b.add({fmt::format(fmt::runtime(op.text), is_first ? shown : "$0", is_first ? "$0" : shown),
         {x},
         result_type(op.gives, is_of_higher_kind ? number.dtype() : b.dtype(x)),
         [=](const Tensors& t) { return is_first ? op.run(n, t[0]) : op.run(t[0], n); },
         [=](const Arrays& a) {
           return reference::map(a, [&](const Lane& e) {
             return is_first ? op.reference(value, e[0]) : op.reference(e[0], value);
           });
         }});
}

void selection(Builder& b) {
  const int x = b.any();
  const int condition = b.partner(b.shape(x), DType::boolean);
  const int y = b.shaped(b.narrowed(b.shape(x)));
  b.add({"where($0, $1, $2)",
         {condition, x, y},
         std::max(b.dtype(x), b.dtype(y)),
         [](const Tensors& t) { return where(t[0], t[1], t[2]); },
         [](const Arrays& a) {
           return reference::map(a, [](const Lane& e) { return e[0] != 0 ? e[1] : e[2]; });
         }});
}

/// NaN, and a float beyond the range of an integer, convert as the processor likes.
void conversion(Builder& b) {
  const DType dtype = b.among(kTypes);
  b.add({fmt::format("within_0_to_9($0).to({})", to_string(dtype)),
         {b.any()},
         dtype,
         [=](const Tensors& t) { return where(t[0] > 0, clamp_max(t[0], 9), 0).to(dtype); },
         [](const Arrays& a) {
           return reference::map(a, [](const Lane& e) { return std::clamp(e[0], 0.0, 9.0); });
         }});
}

// Ops along axes.

double average(const Lane& lane) { return reference::sum(lane) / static_cast<double>(lane.size()); }

double variance(const Lane& lane) {
  Lane squares = lane;
  const double centre = average(lane);
  for (double& x : squares) x = (x - centre) * (x - centre);
  return average(squares);
}

struct Reduction {
  const char* name;
  DType (*dtype)(DType);
  Tensor (*run)(const Tensor&, const Dims&, const ReduceOptions&);
  double (*reference)(const Lane&);
  bool adds = false;
};

constexpr Reduction kReductions[] = {
    {"sum", sum_type, sum, reference::sum, true},
    {"mean", [](DType) { return kFloat; }, mean, average, true},
    {"var", [](DType) { return kFloat; },
     [](const Tensor& x, const Dims& dims, const ReduceOptions& options) {
       return var(x, dims, {.correction = 0, .keepdim = options.keepdim});
     },
     variance, true},
    {"amax", [](DType same) { return same; }, amax,
     [](const Lane& x) { return std::ranges::max(x); }},
    {"argmin", [](DType) { return DType::int64; }, argmin,
     [](const Lane& x) { return static_cast<double>(std::ranges::min_element(x) - x.begin()); }},
    {"all", [](DType) { return DType::boolean; }, all,
     [](const Lane& x) -> double { return std::ranges::count(x, 0.0) == 0; }}};

void reduction(Builder& b) {
  const Reduction op = b.among(kReductions);
  const bool keepdim = b.one_in(2);
  const int x = b.any({.elements = !op.adds});
  const Shape shape = b.shape(x);
  Dims dims;
  std::int64_t terms = 1;
  for (const std::int64_t axis : b.permutation(shape.size())) {
    if (!b.one_in(2)) continue;
    dims.push_back(b.dim(static_cast<int>(axis), shape.size()));
    terms *= shape[axis];
  }
  if (dims.empty()) terms = shape.product();
  b.add({fmt::format("{}($0, {}, keepdim = {})", op.name, to_string(dims), keepdim),
         {x},
         op.dtype(b.dtype(x)),
         [=](const Tensors& t) { return op.run(t[0], dims, {.keepdim = keepdim}); },
         [=](const Arrays& a) { return reference::reduce(a[0], dims, keepdim, op.reference); },
         op.run == kReductions[0].run ? terms : op.adds});
}

void running_sum(Builder& b) {
  const int x = b.any({.min_rank = 1});
  const int axis = b.axis(x);
  const int dim = b.dim(axis, b.shape(x).size());
  b.add({fmt::format("cumsum($0, {})", dim),
         {x},
         sum_type(b.dtype(x)),
         [=](const Tensors& t) { return cumsum(t[0], dim); },
         [=](const Arrays& a) {
           return reference::rewrite_lanes(a[0], dim, [](Lane& lane) {
             std::partial_sum(lane.begin(), lane.end(), lane.begin());
           });
         },
         b.shape(x)[axis]});
}

void normalization(Builder& b) {
  const bool logarithm = b.one_in(2);
  const int x = b.any({.dtype = kFloat, .min_rank = 1});
  const int dim = b.dim(b.axis(x), b.shape(x).size());
  const auto normalize = [=](Lane& lane) {
    const double total = reference::log_sum_exp(lane);
    for (double& e : lane) e = logarithm ? e - total : std::exp(e - total);
  };
  b.add({fmt::format("{}softmax($0, {})", logarithm ? "log_" : "", dim),
         {x},
         kFloat,
         [=](const Tensors& t) { return logarithm ? log_softmax(t[0], dim) : softmax(t[0], dim); },
         [=](const Arrays& a) { return reference::rewrite_lanes(a[0], dim, normalize); },
         1});
}

void sorting(Builder& b) {
  const bool descending = b.one_in(2);
  const bool gives_indices = b.one_in(2);
  const int x = b.any({.min_rank = 1});
  const int axis = b.axis(x);
  const int dim = b.dim(axis, b.shape(x).size());
  const bool is_whole = !b.one_in(2);
  const std::int64_t k = is_whole ? b.shape(x)[axis] : b.below(b.shape(x)[axis] + 1);
  const auto put_in_order = [=](Lane& lane) {
    std::vector<std::pair<double, int>> keys;
    for (const double e : lane) keys.emplace_back(descending ? -e : e, keys.size());
    std::ranges::sort(keys);
    const Lane before = lane;
    for (std::size_t i = 0; i < lane.size(); ++i) {
      lane[i] = gives_indices ? keys[i].second : before[keys[i].second];
    }
  };
  b.add({fmt::format("{}, dim = {}, descending = {}).{}",
                     is_whole ? "sort($0" : fmt::format("topk($0, {}", k), dim, descending,
                     gives_indices ? "indices" : "values"),
         {x},
         gives_indices ? DType::int64 : b.dtype(x),
         [=](const Tensors& t) {
           const auto y =
               is_whole ? sort(t[0], {dim, descending}) : topk(t[0], k, {dim, descending});
           return gives_indices ? y.indices : y.values;
         },
         [=](const Arrays& a) {
           return reference::slice(reference::rewrite_lanes(a[0], dim, put_in_order), dim, 0, k);
         }});
}

void product(Builder& b) {
  const int x = b.any({.dtype = kFloat, .min_rank = 1});
  const Shape left = b.shape(x);
  Shape right{left.back()};
  if (b.below(4) > 0) {
    right = {};
    for (int axis = 0; axis < left.size() - 2; ++axis) right.push_back(left[axis]);
    right = right.empty() && b.one_in(4) ? Shape{b.below(4)} : b.narrowed(right);
    right.push_back(left.back());
    right.push_back(left.product() > kSmall ? b.below(6) : b.length());
  }
  b.add({"matmul($0, $1)",
         {x, b.shaped(right, kFloat)},
         kFloat,
         [](const Tensors& t) { return matmul(t[0], t[1]); },
         [](const Arrays& a) { return reference::matmul(a[0], a[1]); },
         left.back()});
}

// Ops that move elements.

void concatenation(Builder& b) {
  const int x = b.any({.min_rank = 1});
  const Shape shape = b.shape(x);
  const int axis = b.axis(x);
  const int dim = b.dim(axis, shape.size());
  const Shape other = with(shape, axis, b.below(4));
  const int y = b.shaped(other);
  b.add({fmt::format("cat({{$0, $1}}, {})", dim),
         {x, y},
         std::max(b.dtype(x), b.dtype(y)),
         [=](const Tensors& t) { return cat(t, dim); },
         [=](const Arrays& a) {
           const std::int64_t seam = shape[axis];
           return reference::tabulate(with(shape, axis, seam + other[axis]), [&](const Dims& at) {
             return at[axis] < seam ? a[0][at] : a[1][with(at, axis, at[axis] - seam)];
           });
         }});
}

void stacking(Builder& b) {
  const int x = b.any();
  Shape shape = b.shape(x);
  const int y = b.shaped(shape);
  const int axis = b.below(shape.size() + 1);
  shape.insert(axis, 2);
  const int dim = b.dim(axis, shape.size());
  b.add({fmt::format("stack({{$0, $1}}, {})", dim),
         {x, y},
         std::max(b.dtype(x), b.dtype(y)),
         [=](const Tensors& t) { return stack(t, dim); },
         [=](const Arrays& a) {
           return reference::tabulate(shape, [&](Dims at) {
             const Array& layer = a[at[axis]];
             at.erase(axis);
             return layer[at];
           });
         }});
}

void padding(Builder& b) {
  const int x = b.any();
  Shape shape = b.shape(x);
  const int rank = shape.size();
  Dims amounts;
  for (int left = 2 * b.below(rank + 1); left > 0; --left) amounts.push_back(b.among({0, 1, 0, 2}));
  for (int i = 0; i < amounts.size(); ++i) shape[rank - 1 - i / 2] += amounts[i];
  b.add({fmt::format("pad($0, {}, 1)", to_string(amounts)),
         {x},
         b.dtype(x),
         [=](const Tensors& t) { return pad(t[0], amounts, 1); },
         [=](const Arrays& a) {
           return reference::tabulate(shape, [&](Dims at) {
             for (int i = 0; i < amounts.size(); i += 2) {
               const int axis = rank - 1 - i / 2;
               at[axis] -= amounts[i];
               if (at[axis] < 0 || at[axis] >= a[0].shape[axis]) return 1.0;
             }
             return a[0][at];
           });
         }});
}

/// What a vector along the axis, or an index of full shape, holds for a position.
std::int64_t index_at(const Array& index, int axis, const Dims& at) {
  return static_cast<std::int64_t>(index.shape.size() == 1 ? index.values[at[axis]] : index[at]);
}

void gathering(Builder& b) {
  const bool by_vector = !b.one_in(2);
  const int x = b.any({.min_rank = 1});
  Shape shape = b.shape(x);
  const int axis = b.axis(x);
  const int dim = b.dim(axis, shape.size());
  const std::int64_t bound = shape[axis];
  for (std::int64_t& size : shape) size = !by_vector && b.one_in(4) ? b.below(size + 1) : size;
  shape[axis] = bound == 0 ? 0 : b.below(bound + 4);
  b.add({fmt::format("{}($0, {}, $1)", by_vector ? "index_select" : "gather", dim),
         {x, b.index(by_vector ? Shape{shape[axis]} : shape, bound)},
         b.dtype(x),
         [=](const Tensors& t) {
           return by_vector ? index_select(t[0], dim, t[1]) : gather(t[0], dim, t[1]);
         },
         [=](const Arrays& a) {
           return reference::tabulate(shape, [&](const Dims& at) {
             return a[0][with(at, axis, index_at(a[1], axis, at))];
           });
         }});
}

void scattering(Builder& b) {
  struct Way {
    Aggregate aggregate;
    const Reduction* like;
  };
  const Way way = b.among<Way>({{Aggregate::sum, &kReductions[0]},
                                {Aggregate::mean, &kReductions[1]},
                                {Aggregate::max, &kReductions[3]}});
  const int x = b.any({.min_rank = 1});
  const Shape shape = b.shape(x);
  const int axis = b.axis(x);
  const int dim = b.dim(axis, shape.size());
  const std::int64_t size = b.below(shape[axis] + 3) + (shape[axis] > 0 ? 1 : 0);
  const auto aggregate = [=](const Arrays& a) {
    Array y{with(shape, axis, size)};
    std::vector<Lane> arrivals(y.shape.product());
    reference::for_each(shape, [&](const Dims& at) {
      arrivals[y.offset(with(at, axis, index_at(a[1], axis, at)))].push_back(a[0][at]);
    });
    for (const Lane& lane : arrivals)
      y.values.push_back(lane.empty() ? 0 : way.like->reference(lane));
    return y;
  };
  b.add({fmt::format("scatter($0, {}, $1, {}, {})", dim, size, way.like->name),
         {x, b.index(b.one_in(2) ? shape : Shape{shape[axis]}, size)},
         way.like->dtype(b.dtype(x)),
         [=](const Tensors& t) { return scatter(t[0], dim, t[1], size, way.aggregate); },
         aggregate,
         way.like->adds ? shape[axis] : 0});
}

// Views.

int permuted(Builder& b, int x) {
  const Dims order = b.permutation(b.shape(x).size());
  return b.add({fmt::format("permute($0, {})", to_string(order)),
                {x},
                b.dtype(x),
                [=](const Tensors& t) { return permute(t[0], order); },
                [=](const Arrays& a) { return reference::permute(a[0], order); }});
}

int sliced(Builder& b, int x, int axis, std::int64_t start, std::int64_t end, std::int64_t step) {
  const std::int64_t count = (end - start + step - 1) / step;
  return b.add({fmt::format("slice($0, {}, {}, {}, {})", axis, start, end, step),
                {x},
                b.dtype(x),
                [=](const Tensors& t) { return slice(t[0], axis, start, end, step); },
                [=](const Arrays& a) { return reference::slice(a[0], axis, start, count, step); }});
}

int sliced(Builder& b, int x) {
  const int axis = b.axis(x);
  const std::int64_t size = b.shape(x)[axis];
  const std::int64_t start = b.below(size / 2 + 1);
  const std::int64_t end = size - b.below(size / 2 + 1);
  return sliced(b, x, axis, start, end, b.among({1, 1, 2, 3}));
}

void permuting(Builder& b) { permuted(b, b.any()); }
void slicing(Builder& b) { sliced(b, b.any({.min_rank = 1})); }

/// Deals the factors of the old lengths out to new axes, so that some can be views and some not.
void reshaping(Builder& b) {
  const int x = b.any();
  Shape shape{1};
  const auto deal = [&](std::int64_t factor) {
    if (shape.size() < kMostAxes && b.one_in(2)) shape.push_back(1);
    shape.back() *= factor;
  };
  for (const std::int64_t size : b.shape(x)) {
    const std::int64_t factor = std::gcd(size, b.among<std::int64_t>({1, 2, 3, 4}));
    deal(factor);
    deal(size / factor);
  }
  if (b.one_in(4)) std::ranges::reverse(shape);
  b.add({fmt::format("reshape($0, {})", to_string(shape)),
         {x},
         b.dtype(x),
         [=](const Tensors& t) { return reshape(t[0], shape); },
         [=](const Arrays& a) { return Array{shape, a[0].values}; }});
}

void expanding(Builder& b) {
  const int x = b.any();
  Shape shape = b.shape(x);
  if (b.one_in(2)) shape.insert(0, 1);
  for (std::int64_t& size : shape) size = size == 1 ? b.among({2, 1, 3, 2, 3, 0}) : size;
  b.add({fmt::format("expand($0, {})", to_string(shape)),
         {x},
         b.dtype(x),
         [=](const Tensors& t) { return expand(t[0], shape); },
         [=](const Arrays& a) { return broadcast(a[0], shape); }});
}

// Statements with effects.

void dropping(Builder& b) {
  b.add({"dropout($0, 0.25)", {b.any({.dtype = kFloat})}, kFloat, [](const Tensors& t) {
           return dropout(t[0], 0.25);
         }});
}

void write(Builder& b, int target, int source) {
  b.add({"assign($0, $1)", {target, source}, b.dtype(target), [](const Tensors& t) {
           assign(t[0], t[1]);
           return t[0].detach();
         }});
  b.note_write();
}

void assignment(Builder& b) {
  int target = b.writable(!b.one_in(2));
  if (b.one_in(4)) target = permuted(b, target);
  if (!b.shape(target).empty() && b.one_in(4)) target = sliced(b, target);
  // See `conversion` for why a float goes only into floats.
  const auto dtype = b.dtype(target) == kFloat ? std::nullopt : std::optional(b.dtype(target));
  const int source = b.shaped(b.one_in(4) ? b.narrowed(b.shape(target)) : b.shape(target), dtype);
  write(b, target, source);
}

/// x[1:] = f(x[:-1]), or the reverse. Done a tile at a time, it would read what it has written.
void shifted_assignment(Builder& b) {
  const int x = b.writable(b.one_in(4));
  const Shape shape = b.shape(x);
  if (shape.product() < 2) return write(b, x, x);
  const int axis = b.one_in(4) || shape[0] < 2 ? b.axis(x) : 0;
  const int from = b.one_in(2) ? 1 : 0;
  const auto window = [&](int start) {
    return sliced(b, x, axis, start, start + shape[axis] - 1, 1);
  };
  const int source =
      b.add({"abs($0)", {window(from)}, b.dtype(x), [](const Tensors& t) { return abs(t[0]); }});
  write(b, window(1 - from), source);
}

void update(Builder& b) {
  const int loss = b.add({.text = "mean(tanh($0))",
                          .operands = {b.differentiable()},
                          .run = [](const Tensors& t) { return mean(tanh(t[0])); },
                          .roundings = 1});
  b.add({.text = "update(backward($0))", .operands = {loss}, .is_update = true});
  b.note_write();
}

using Rule = void (*)(Builder&);

std::vector<Rule> rules_of(Family family) {
  switch (family) {
    case Family::elementwise:
      return {binary,
              binary,
              binary,
              binary,
              binary,
              unary,
              unary,
              unary,
              binary_with_number,
              binary_with_number,
              selection,
              conversion};
    case Family::reduction: return {reduction, reduction, reduction, running_sum};
    case Family::softmax: return {normalization};
    case Family::matmul: return {product};
    case Family::joining: return {concatenation, stacking, padding};
    case Family::indexing: return {gathering, scattering};
    case Family::sorting: return {sorting};
    case Family::view: break;
  }
  return {permuting, slicing, reshaping, expanding};
}

Rule rule_for_program(Builder& b) {
  const int percentile = b.below(100);
  if (percentile < 56) return b.among(rules_of(Family::elementwise));
  if (percentile < 66) return b.among(rules_of(Family::view));
  if (percentile < 76) return assignment;
  if (percentile < 80) return shifted_assignment;
  if (percentile < 83) return dropping;
  if (percentile < 87) return update;
  return b.among(rules_of(b.among({Family::reduction, Family::softmax, Family::matmul,
                                   Family::joining, Family::indexing, Family::sorting})));
}

}  // namespace

Tensor Input::draw_memory(Generator& generator) const {
  const RandomOptions options{.generator = &generator};
  if (index_bound) return randint(memory_shape, 0, *index_bound, options).to(dtype);
  if (dtype == DType::boolean) return randint(memory_shape, 0, 2, options).to(dtype);
  if (dtype == DType::uint8) return randint(memory_shape, 0, 20, options).to(dtype);
  if (dtype != kFloat) return randint(memory_shape, -5, 6, options).to(dtype);
  const Tensor x = randn(memory_shape, options);
  return where(rand(memory_shape, options) < 0.25, round(x), x);
}

Tensor Input::view_of(const Tensor& memory) const {
  Tensor x = permute(memory, order);
  for (int axis = 0; axis < shape.size(); ++axis) {
    x = slice(x, axis, cuts[axis].start, kEnd, cuts[axis].step);
  }
  return x.shape() == shape ? x : expand(x, shape);
}

Array Input::view_of(const Array& memory) const {
  return reference::tabulate(shape, [&](const Dims& at) {
    Dims source = at;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Cut& cut = cuts[axis];
      source[order[axis]] = cut.start + (cut.count == 1 ? 0 : at[axis] * cut.step);
    }
    return memory[source];
  });
}

void Program::add_op(Family family, const Row& row, std::int64_t large) {
  Builder builder(*this, large, true);
  builder.read(row);
  threads = builder.among({1, 3});
  builder.among(rules_of(family))(builder);
}

void Program::add_ops(const Rows& rows, std::int64_t large) {
  Builder builder(*this, large, false);
  for (const Row& row : rows) {
    builder.read(row);
    // The last row decides these, but all read them, so that no row changes meaning as others go.
    threads = builder.among({1, 3});
    uses_adam = builder.one_in(2);
    const bool is_result = builder.one_in(4) || &row == &rows.back();
    rule_for_program(builder)(builder);
    statements.back().is_result = is_result;
  }
}

std::string Program::listing() const {
  std::string text = fmt::format("  // threads: {}\n", threads);
  for (int value = 0; const Statement& statement : statements) {
    text += fmt::format("  v{} = {}{}{}\n", value++, statement.text,
                        !statement.is_update ? ""
                        : uses_adam          ? " by Adam"
                                             : " by SGD",
                        statement.is_result ? "  // returned" : "");
  }
  return text;
}

}  // namespace reprise::test
