// Our own LSTM: a sweep through the steps, and around it all that can be done for every step at
// once. The reserve holds the sweep's `gates` and then its `cells`.
//
// The weights are first copied into the sweep's order of gates, so that every product gives or
// takes that order, and their gradients are copied back at the end.
#include <vector>

#include "cuda/elementwise/strided_copy.h"
#include "cuda/recurrent/methods.h"
#include "cuda/recurrent/sweep.h"
#include "cuda/runtime/views.h"
#include "reprise/kernels/detail/reduce.h"

namespace reprise::detail::cuda {
namespace {

enum class Sweeper : std::uint8_t { stepwise, persistent };

/// One pass over one layer.
class Pass {
 public:
  Pass(Sweeper sweeper, const LstmLayer& layer, Composite& composite)
      : sweeper_(sweeper), layer_(layer), composite_(composite) {}

  void run(const Lstm& kernel) {
    const bool trains = kernel.reserve.defined();
    const View gates = trains ? gates_in(kernel.reserve) : composite_.temporary({rows_, width_});
    const View of_inputs = pack(input_columns(layer_.weight_ih));
    const View of_constants = pack(constant_columns(layer_.weight_ih));
    const View bias = layer_.bias.defined() ? pack(reshaped(layer_.bias, {width_, 1})) : View{};
    const View recurrent = pack_recurrent({0, 1, 2});
    flush_copies();

    const View base = composite_.temporary({batch_, width_});
    multiply(base, constants(), transposed(of_constants), reshaped(bias, {width_}));
    multiply(gates, reshaped(layer_.x, {rows_, layer_.inputs()}), transposed(of_inputs));
    sweep(ForwardSweep{{steps_, batch_, hidden_, floats_of(recurrent), floats_of(gates),
                        trains ? floats_of(cells_in(kernel.reserve)) : nullptr, layer_.is_gru},
                       floats_of(base),
                       floats_of(layer_.h0),
                       floats_of(layer_.c0),
                       kernel.y.data(),
                       kernel.h.data(),
                       kernel.c.data()});
  }

  void run(const LstmGradient& kernel) {
    const View of_inputs = kernel.dx.defined() ? pack(input_columns(layer_.weight_ih)) : View{};
    const View of_constants =
        kernel.dconstant.defined() ? pack(constant_columns(layer_.weight_ih)) : View{};
    const View recurrent = pack_recurrent({2, 0, 1});
    flush_copies();

    const View dgates = gates_in(kernel.reserve);
    const View dbase = composite_.temporary({batch_, width_});
    sweep(BackwardSweep{{steps_, batch_, hidden_, floats_of(recurrent), floats_of(dgates),
                         floats_of(cells_in(kernel.reserve)), layer_.is_gru},
                        floats_of(kernel.dy),
                        floats_of(kernel.dh),
                        floats_of(kernel.dc),
                        floats_of(dbase),
                        floats_of(kernel.dh0),
                        floats_of(kernel.dc0)});
    multiply(reshaped(kernel.dx, {rows_, layer_.inputs()}), dgates, of_inputs);
    multiply(kernel.dconstant, dbase, of_constants);
    if (!kernel.dweight_hh.defined()) return;

    find_recurrent_gradient(kernel, dgates);
    find_weight_gradient(input_columns(kernel.dweight_ih), dgates, inputs_within_lengths());
    find_weight_gradient(constant_columns(kernel.dweight_ih), dbase, constants());
    if (kernel.dbias.defined()) {
      composite_.launch(Sum{{unpack_later(reshaped(kernel.dbias, {width_, 1}))},
                            {reshaped(dbase, {1, batch_, width_})}});
    }
    flush_copies();
  }

 private:
  View gates_in(const View& reserve) const { return reshaped(reserve, {rows_, width_}); }
  View cells_in(const View& reserve) const {
    return reshaped(narrowed(reserve, 0, rows_ * width_, rows_ * hidden_), {rows_, hidden_});
  }

  View input_columns(const View& weight) const {
    return narrowed(reshaped(weight, weight.shape), 1, 0, layer_.inputs());
  }
  View constant_columns(const View& weight) const {
    return narrowed(reshaped(weight, weight.shape), 1, layer_.inputs(), layer_.constants());
  }
  /// Without constants the view has no columns.
  View constants() const {
    return reshaped(layer_.constant.defined() ? layer_.constant : layer_.weight_ih,
                    {batch_, layer_.constants()});
  }

  /// [4 hidden, n] in PyTorch's order, seen as [hidden, 4, n].
  View by_unit(View weight) const {
    weight.shape = {hidden_, kGates, weight.shape[1]};
    weight.strides = {weight.strides[0], hidden_ * weight.strides[0], weight.strides[1]};
    return weight;
  }

  /// A copy of `weight` in the sweep's order, once the copies are flushed.
  View pack(const View& weight) {
    const View packed = composite_.temporary(weight.shape);
    copies_.push_back({reshaped(packed, by_unit(weight).shape), by_unit(weight)});
    return packed;
  }

  /// Where to put a gradient in the sweep's order, so that the next flush brings it to `gradient`.
  View unpack_later(const View& gradient) {
    const View packed = composite_.temporary(gradient.shape);
    copies_.push_back({by_unit(gradient), reshaped(packed, by_unit(gradient).shape)});
    return packed;
  }

  /// `Sweep::weights`, whose axes are those of `by_unit` in this order.
  View pack_recurrent(const Dims& order) {
    const std::int64_t padded =
        sweeper_ == Sweeper::persistent ? persistent_hidden(hidden_) : hidden_;
    const Shape whole{padded, kGates, padded};
    const View packed = composite_.temporary({whole[order[0]], whole[order[1]], whole[order[2]]});
    if (padded > hidden_) {
      composite_.enqueue([&](const CudaStream& stream) { clear(packed, stream); });
    }
    const View from = permuted(by_unit(reshaped(layer_.weight_hh, {width_, hidden_})), order);
    View to = packed;
    to.shape = from.shape;
    copies_.push_back({to, from});
    return packed;
  }

  void flush_copies() {
    composite_.enqueue([&](const CudaStream& stream) { copy_strided(copies_, stream); });
    copies_.clear();
  }

  /// c = a b + bias, unless c is empty or left out.
  void multiply(const View& c, const View& a, const View& b, const View& bias = {}) {
    if (c.numel() == 0) return;
    composite_.launch(Gemm{.c = {reshaped(c, {1, c.shape[0], c.shape[1]})},
                           .a = {repeated(a, 1)},
                           .b = {repeated(b, 1)},
                           .bias = {bias},
                           .precision = layer_.precision});
  }

  template <class AnySweep>
  void sweep(const AnySweep& work) {
    sweeper_ == Sweeper::persistent ? sweep_persistent(work, layer_, composite_)
                                    : sweep_stepwise(work, layer_, composite_);
  }

  void find_weight_gradient(const View& dweight, const View& dgates, const View& operand) {
    multiply(unpack_later(dweight), transposed(dgates), operand);
  }

  /// The operand of a step is the y of the step before.
  void find_recurrent_gradient(const LstmGradient& kernel, const View& dgates) {
    const View dweight = reshaped(kernel.dweight_hh, {width_, hidden_});
    const View y = reshaped(kernel.y, {rows_, hidden_});
    if (layer_.h0.defined()) {
      const View before = cells_in(kernel.reserve);  // The sweep is done with the cells.
      composite_.enqueue([&](const CudaStream& stream) {
        shift_steps(before, y, layer_.reverse ? 1 : -1, layer_.h0, layer_, stream);
      });
      find_weight_gradient(dweight, dgates, before);
    } else {
      // A row's first step adds nothing. In reverse it follows a step whose y is zero.
      const std::int64_t count = rows_ - batch_;
      find_weight_gradient(dweight, narrowed(dgates, 0, layer_.reverse ? 0 : batch_, count),
                           narrowed(y, 0, layer_.reverse ? batch_ : 0, count));
    }
  }

  /// Beyond a row's length the gradients of the gates are zero, but zero times NaN is not.
  View inputs_within_lengths() {
    const View x = reshaped(layer_.x, {rows_, layer_.inputs()});
    if (!layer_.lengths.defined()) return x;
    const View masked = composite_.temporary(x.shape);
    composite_.enqueue(
        [&](const CudaStream& stream) { shift_steps(masked, x, 0, {}, layer_, stream); });
    return masked;
  }

  Sweeper sweeper_;
  const LstmLayer& layer_;
  Composite& composite_;
  std::int64_t steps_ = layer_.steps(), batch_ = layer_.batch(), hidden_ = layer_.hidden();
  std::int64_t rows_ = steps_ * batch_, width_ = kGates * hidden_;
  std::vector<StridedCopy> copies_;
};

template <Sweeper kSweeper>
std::optional<std::int64_t> reserve(const LstmLayer& layer, const CudaStream& stream) {
  if (kSweeper == Sweeper::persistent && !persistent_fits(layer, stream.device)) {
    return std::nullopt;
  }
  return layer.steps() * layer.batch() * layer.hidden() * (kGates + 1);
}

template <Sweeper kSweeper, class Kernel>
MaybeRoutine<Kernel> make_routine(const Kernel& shaped_like, const CudaStream& stream) {
  return compose(shaped_like, stream, [](const Kernel& kernel, Composite& composite) {
    Pass(kSweeper, kernel.layer, composite).run(kernel);
  });
}

template <Sweeper kSweeper>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): it misreads the template arguments.
constexpr LstmMethod kMethod{reserve<kSweeper>, make_routine<kSweeper>, make_routine<kSweeper>};

}  // namespace

const LstmMethod kPersistentLstm = kMethod<Sweeper::persistent>;
const LstmMethod kStepwiseLstm = kMethod<Sweeper::stepwise>;

}  // namespace reprise::detail::cuda
