// The tracer: writes a call's launches onto a tape, and checks that tape against the plans' tapes.
#include "compile/recorder.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "compile/results.h"
#include "compile/tensor_visitor.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/tuner.h"
#include "tensor/extent.h"
#include "tensor/launching.h"
#include "tensor/transfer.h"

namespace reprise::detail {
namespace {

/// The lowest byte of the first word of each entry on a tape, so that it reads in only one way.
enum class Entry : std::uint8_t {
  settings,
  buffer,
  from_host,
  launch,
  view,
  number,
  kept,
  result,
  end
};

template <class... Fields>
constexpr Word pack(Entry entry, Fields... fields) {
  Word word = 0;
  ((word = word << 8 | static_cast<Word>(fields)), ...);
  return word << 8 | static_cast<Word>(entry);
}

Word number_of(Device device) { return device.is_cpu() ? 0 : 1 + device.index(); }

std::size_t bytes_spanned(const kernels::View& view) {
  return extent_of(view.shape, view.strides).value_or(0) * size_of(view.dtype);
}

/// Narrows each buffer from outside to the part that the launches use.
void measure_outside_buffers(Trace& trace) {
  constexpr std::ptrdiff_t kUnused = std::numeric_limits<std::ptrdiff_t>::max();
  std::vector<std::pair<std::ptrdiff_t, std::ptrdiff_t>> spans(trace.buffers.size(), {kUnused, 0});
  const auto for_each_outside = [&](const auto& function) {
    for (Trace::Launch& launch : trace.launches) {
      for (Trace::Operand& operand : launch.operands) {
        if (operand.buffer == Trace::kNoBuffer) continue;
        Trace::Buffer& buffer = trace.buffers[operand.buffer];
        buffer.is_written = buffer.is_written || operand.access != Access::read;
        if (buffer.is_from_outside()) function(operand, buffer);
      }
    }
  };
  for_each_outside([&](const Trace::Operand& operand, Trace::Buffer& buffer) {
    auto& [begin, end] = spans[operand.buffer];
    begin = std::min(begin, operand.offset);
    end = std::max(end, operand.offset + static_cast<std::ptrdiff_t>(bytes_spanned(*operand.view)));
    buffer.start = begin;
    buffer.bytes = end - begin;
    buffer.misalignment = as_integer(buffer.anchor + begin) % kBufferAlignment;
  });
  for_each_outside(
      [](Trace::Operand& operand, const Trace::Buffer& buffer) { operand.offset -= buffer.start; });
}

}  // namespace

class Recorder::Flattener final : public OperandVisitor {
 public:
  explicit Flattener(Recorder& recorder) : recorder_(recorder) {}

  void on_view(FieldName, kernels::View& view, Access access) override {
    recorder_.put_view(view, access);
  }
  void on_number(FieldName, Scalar value) override {
    *recorder_.extend_tape(1) = pack(Entry::number, value.dtype());
    recorder_.bindings_.numbers.push_back(to_word(value));
  }

 private:
  Recorder& recorder_;
};

/// Lists the operands of a launch that has run.
class Recorder::Lister final : public OperandVisitor {
 public:
  Lister(Recorder& recorder, Trace::Launch& launch) : recorder_(recorder), launch_(launch) {}

  void on_view(FieldName name, kernels::View& view, Access access) override {
    const int buffer = view.defined() ? recorder_.buffer_of(view) : Trace::kNoBuffer;
    launch_.operands.push_back(
        {name, &view, access, buffer, view.defined() ? recorder_.offset_of(view, buffer) : 0});
  }
  void on_number(FieldName name, Scalar value) override {
    launch_.numbers.push_back({name, value.dtype(), 0});
  }

 private:
  Recorder& recorder_;
  Trace::Launch& launch_;
};

void Recorder::trace(Call& call, std::span<const Trace* const> plans) {
  plans_ = plans;
  followed_ = plans.empty() ? nullptr : plans.front();
  checked_ = deferred_ = tape_size_ = 0;
  is_in_launch_ = false;
  is_repeatable_ = true;
  settings_ = Settings::current();
  trace_.bans = cuda::ban_count();
  *extend_tape(1) = pack(Entry::settings, settings_.threads, precision(), settings_.deterministic,
                         settings_.instruction_set);
  const ScopedValue scope(context.recorder, this);
  try {
    const Tick start = current_tick();
    TensorVisitor stand_ins([&](Tensor& x) { x = x.defined() ? stand_in_for(x) : x; });
    call.invoke(&stand_ins);
    TensorVisitor results([&](Tensor& x) {
      if (!x.defined()) return;
      const Storage& storage = *TensorAccess::storage(x);
      const bool is_new =
          is_listed(storage) && bindings_.buffers[storage.buffer].origin < Origin::argument;
      x = as_result(x, is_new, start);
    });
    call.visit_result(results);
    close_tape(call);
  } catch (...) {
    catch_up();
    throw;
  }
}

void Recorder::close_tape(Call& call) {
  check_call();
  for (std::size_t i = 0; i < bindings_.buffers.size(); ++i) {
    if (is_kept(i)) *extend_tape(1) = pack(Entry::kept, i);
  }
  if (is_static_) {
    // A shortcut repeats the result too.
    std::string values;
    TensorVisitor results([&](Tensor& x) { put_view(kernels::In(x), Access::read); }, &values);
    call.visit_result(results);
    for (const unsigned char byte : values) *extend_tape(1) = pack(Entry::result, byte);
  }
  *extend_tape(1) = pack(Entry::end);
  if (followed_ != nullptr && !follow()) catch_up();
}

bool Recorder::is_kept(std::size_t buffer) const {
  const Bindings::Buffer& binding = bindings_.buffers[buffer];
  if (binding.origin >= Origin::argument) return false;
  if (binding.storage.get() != nullptr) return binding.storage->references > 1;
  return buffer < witnesses_.size() && !witnesses_[buffer].expired();
}

void Recorder::release() noexcept {
  for (Bindings::Buffer& binding : bindings_.buffers) {
    Storage* storage = binding.storage.get();
    if (storage == nullptr || binding.origin == Origin::captured) continue;
    if (storage->references > 1 || storage->capacity != 0) continue;
    if (binding.origin == Origin::argument) reset_placeholder(*storage);
    placeholders_.push_back(binding.storage.take_unshared());  // `add_buffer` has made room.
  }
  bindings_.buffers.clear();
  bindings_.numbers.clear();
  bindings_.host_bytes.clear();
  std::ranges::fill(captured_, Trace::kNoBuffer);
  captured_count_ = 0;
  followed_ = nullptr;
  trace_ = {};
  witnesses_.clear();
  notes_.lives.clear();
  notes_.dependencies.clear();
}

inline Word* Recorder::extend_tape(std::size_t words) {
  tape_size_ += words;
  if (tape_size_ > tape_.size()) [[unlikely]] {
    tape_.resize(2 * tape_size_);
  }
  return &tape_[tape_size_ - words];
}

inline bool Recorder::continues(const Trace& plan) const {
  return checked_ + tape_size_ <= plan.tape.size() &&
         std::memcmp(&plan.tape[checked_], tape_.data(), tape_size_ * sizeof(Word)) == 0;
}

/// Checks the new words against the plan that is followed, or else finds another plan that matches
/// the whole tape so far.
bool Recorder::follow() {
  if (!continues(*followed_)) [[unlikely]] {
    const auto other = std::ranges::find_if(plans_, [&](const Trace* plan) {
      return continues(*plan) &&
             std::equal(plan->tape.data(), plan->tape.data() + checked_, followed_->tape.data());
    });
    if (other == plans_.end()) return false;
    followed_ = *other;
  }
  checked_ += std::exchange(tape_size_, 0);
  return true;
}

bool Recorder::has_deferred(const Trace& plan) const {
  return followed_ != nullptr && (followed_ == &plan || followed_->tape == plan.tape);
}

/// No plan can repeat a call that changes a setting, or goes on after a launch has thrown.
inline void Recorder::check_call() {
  if (!is_in_launch_ && settings_ == Settings::current()) [[likely]] {
    return;
  }
  is_repeatable_ = false;
  catch_up();
}

StorageRef Recorder::placeholder(std::size_t bytes, Device device) {
  if (placeholders_.empty()) placeholders_.push_back(make_placeholder());
  StorageRef storage = std::move(placeholders_.back());
  placeholders_.pop_back();
  storage->bytes = bytes;
  storage->device = device;
  storage->created = next_tick();
  return storage;
}

int Recorder::add_buffer(TraceRef storage, Origin origin, std::byte* anchor) {
  const auto buffer = static_cast<int>(bindings_.buffers.size());
  // `release` gives back a placeholder for each buffer, and must not throw.
  if (const std::size_t most = placeholders_.size() + buffer + 1; most > placeholders_.capacity()) {
    placeholders_.reserve(2 * most);
  }
  const std::size_t bytes = origin >= Origin::argument ? 0 : storage->bytes;
  Word* words = extend_tape(2);
  words[0] = pack(Entry::buffer, number_of(storage->device), origin);
  words[1] = bytes;
  const Tick identity = storage->created;
  if (origin != Origin::captured) storage->buffer = buffer;
  bindings_.buffers.push_back({std::move(storage), identity, anchor, bytes, 0, origin});
  return buffer;
}

StorageRef Recorder::allocate(const char* op, std::size_t bytes, Device device) {
  const bool is_deferring = followed_ != nullptr;
  StorageRef storage =
      is_deferring ? placeholder(bytes, device) : allocate_storage(op, bytes, device);
  const int buffer = add_buffer(TraceRef(storage), Origin::temporary);
  if (!is_deferring) stop_holding(buffer);
  return storage;
}

void Recorder::stop_holding(std::size_t buffer) {
  const TraceRef storage = std::exchange(bindings_.buffers[buffer].storage, {});
  witnesses_.resize(bindings_.buffers.size());
  witnesses_[buffer] = storage->witness = std::make_shared<Storage*>(storage.get());
}

/// The argument under an identity of its own. Two batches cut from one data set, or a batch and the
/// captured data set itself, share a storage and could not otherwise be told apart.
Tensor Recorder::stand_in_for(const Tensor& argument) {
  const kernels::In view = argument;
  Storage& original = *view.storage;
  StorageRef storage = placeholder(bytes_spanned(view), view.device);
  storage->data = static_cast<std::byte*>(view.address);
  storage->owner = original.owner.get() != nullptr ? original.owner : StorageRef(&original);
  if (original.is_sealed()) storage->seal();
  add_buffer(TraceRef(storage), Origin::argument, storage->data);
  Tensor x = TensorAccess::make(std::move(storage), view.dtype, view.shape, view.strides);
  TensorAccess::set_node(x, TensorAccess::node(argument), TensorAccess::output(argument));
  TensorAccess::set_from_gradient(x, TensorAccess::from_gradient(argument));
  TensorAccess::set_state(x, TensorAccess::is_state(argument));
  TensorAccess::set_view_token(x, TensorAccess::view_token(argument));
  return x;
}

/// Whether `storage.buffer` is right for this call. For a captured storage that is only by chance.
inline bool Recorder::is_listed(const Storage& storage) const {
  return std::cmp_less(storage.buffer, bindings_.buffers.size()) &&
         bindings_.buffers[storage.buffer].identity == storage.created;
}

/// Other threads may be tracing the same storage, so its buffer cannot be noted inside it.
int Recorder::captured_buffer(const kernels::View& view) {
  const auto entry_for = [&](Tick identity) -> int& {
    constexpr Word kFibonacci = 0x9E3779B97F4A7C15;
    for (std::size_t at = identity * kFibonacci >> 32;; ++at) {
      int& entry = captured_[at & (captured_.size() - 1)];
      if (entry == Trace::kNoBuffer || bindings_.buffers[entry].identity == identity) return entry;
    }
  };
  if (2 * captured_count_ >= captured_.size()) {
    captured_.assign(std::max<std::size_t>(64, 2 * captured_.size()), Trace::kNoBuffer);
    for (int i = 0; i < std::ssize(bindings_.buffers); ++i) {
      const Bindings::Buffer& binding = bindings_.buffers[i];
      if (binding.origin == Origin::captured) entry_for(binding.identity) = i;
    }
  }
  int& entry = entry_for(view.storage->created);
  if (entry == Trace::kNoBuffer) {
    require_computed("compile", *view.storage);
    entry =
        add_buffer(TraceRef(view.storage), Origin::captured, static_cast<std::byte*>(view.address));
    ++captured_count_;
  }
  return entry;
}

inline int Recorder::buffer_of(const kernels::View& view) {
  return is_listed(*view.storage) ? view.storage->buffer : captured_buffer(view);
}

inline std::ptrdiff_t Recorder::offset_of(const kernels::View& view, int buffer) const {
  const Bindings::Buffer& binding = bindings_.buffers[buffer];
  const std::uintptr_t anchor = is_in_placeholder(view.address) ? kPlaceholderAddress
                                : binding.origin >= Origin::argument
                                    ? as_integer(binding.anchor)
                                    : as_integer(view.storage->data);
  return static_cast<std::ptrdiff_t>(as_integer(view.address) - anchor);
}

std::byte* Recorder::mark_from_host(Storage& storage, Origin origin) {
  Bindings::Buffer& binding = bindings_.buffers[storage.buffer];
  *extend_tape(1) = pack(Entry::from_host, storage.buffer, origin);
  binding.host_offset = bindings_.host_bytes.size();
  bindings_.host_bytes.resize(binding.host_offset + storage.bytes);
  binding.origin = origin;
  return bindings_.host_bytes.data() + binding.host_offset;
}

void Recorder::mark_constant(Storage& storage, const void* contents) {
  std::copy_n(static_cast<const std::byte*>(contents), storage.bytes,
              mark_from_host(storage, Origin::constant));
}

void Recorder::fill_live(Storage& storage, LiveSource source) {
  std::byte* const contents = mark_from_host(storage, Origin::live);
  {
    const Unrecorded on_the_host;
    source.fill(contents);
  }
  if (is_computed(storage)) write_from_host(storage.device, storage.data, contents, storage.bytes);
  if (is_static_) *extend_tape(1) = as_integer(source.state.get());
  notes_.lives.add(storage.buffer, followed_ != nullptr ? deferred_ : trace_.launches.size(),
                   std::move(source));
}

inline void Recorder::put_view(const kernels::View& view, Access access) {
  const int rank = view.shape.size();
  int buffer = Trace::kNoBuffer;
  std::ptrdiff_t offset = 0;
  if (view.defined()) {
    buffer = buffer_of(view);
    offset = offset_of(view, buffer);
    accesses_.emplace_back(&view, access);
  }
  Word* words = extend_tape(2 + 2 * rank);
  *words++ = pack(Entry::view, buffer, rank, view.dtype, access);
  *words++ = offset;
  for (int axis = 0; axis < rank; ++axis) {
    *words++ = view.shape[axis];
    *words++ = view.strides[axis];
  }
}

/// Most launches are element-wise, so these are spared the visitor. A plan fuses them by their
/// function, which therefore belongs on the tape.
inline void Recorder::put_elementwise(const Elementwise& kernel) {
  put_view(kernel.y, Access::write);
  Word types = kernel.function;
  bindings_.numbers.push_back(kernel.function);
  for (int i = 0; i < kMaxArguments; ++i) {
    const bool is_tensor = kernel.x[i].defined();
    if (is_tensor) put_view(kernel.x[i], Access::read);
    types = types << 8 | (is_tensor ? 0x80 : 0) | static_cast<Word>(kernel.constant[i].dtype());
    bindings_.numbers.push_back(to_word(kernel.constant[i]));
  }
  *extend_tape(1) = pack(Entry::number, types);
}

bool Recorder::defers(const LaunchSite& site, AnyKernel& kernel) {
  check_call();
  is_in_launch_ = true;
  accesses_.clear();
  const KernelKind kind = kernel.kind();
  Word* words = extend_tape(4);
  words[0] = pack(Entry::launch, site.backward);
  words[1] = as_integer(site.op);
  words[2] = as_integer(kind.type);
  words[3] = kind.detail;
  if (const Elementwise* elementwise = as_elementwise(kernel)) {
    put_elementwise(*elementwise);
  } else {
    Flattener flattener(*this);
    kernel.visit(flattener);
  }
  *extend_tape(1) = pack(Entry::end, 1);

  if (followed_ != nullptr && follow()) {
    // The plan's own launch has passed all checks that depend on no more than the tape.
    for (const auto& [view, access] : accesses_) note_access(*view, access);
    ++deferred_;
    is_in_launch_ = false;
    return true;
  }
  catch_up();
  for (const auto& [view, access] : accesses_) {
    if (access == Access::read || bindings_.buffers[buffer_of(*view)].origin != Origin::argument) {
      continue;
    }
    fail(
        "compile: {} writes into an argument of shape {}. Arguments are read-only: capture that "
        "tensor in the step instead.",
        site.op, view->shape);
  }
  return false;
}

void Recorder::add_launch(const LaunchSite& site, const AnyKernel& kernel, Device device,
                          const kernels::Prepared& prepared) {
  if (trace_.device && *trace_.device != device) {
    fail(
        "compile: the step runs {} on {}, but its earlier ops on {}. A compiled step uses one "
        "device: make every tensor there.",
        site.op, device, *trace_.device);
  }
  trace_.device = device;
  Trace::Launch launch{.site = site, .kernel = kernel.clone(), .prepared = prepared};
  Lister lister(*this, launch);
  launch.kernel->visit(lister);
  std::size_t place = bindings_.numbers.size() - launch.numbers.size();
  for (Trace::Number& number : launch.numbers) number.place = place++;
  launch.position = trace_.launches.size();
  trace_.launches.push_back(std::move(launch));
  is_in_launch_ = false;
}

std::optional<Trace> Recorder::take_trace() {
  if (!is_repeatable_) return std::nullopt;
  trace_.tape.insert(trace_.tape.end(), tape_.data(), tape_.data() + tape_size_);
  for (std::size_t i = 0; i < bindings_.buffers.size(); ++i) {
    const Bindings::Buffer& binding = bindings_.buffers[i];
    trace_.buffers.push_back({.origin = binding.origin,
                              .bytes = binding.bytes,
                              .host_offset = binding.host_offset,
                              .is_kept = is_kept(i),
                              .identity = binding.identity,
                              .anchor = binding.anchor,
                              .moves = binding.origin == Origin::argument});
    // A plan gives memory on its own device only, and a step may make a tensor without a launch.
    if (!trace_.buffers.back().is_kept) continue;
    const std::shared_ptr<Storage*> kept = witnesses_[i].lock();
    if (kept == nullptr) return std::nullopt;  // Another thread has just let go of it.
    if ((*kept)->device != trace_.target()) return std::nullopt;
  }
  measure_outside_buffers(trace_);
  trace_.numbers = bindings_.numbers;
  trace_.varies.resize(trace_.numbers.size());
  trace_.host_bytes = bindings_.host_bytes;
  return std::move(trace_);
}

void Recorder::deliver(int buffer, StorageRef result) {
  move_memory(*result.get(), *bindings_.buffers[buffer].storage.get());
  // Having given up its memory, `result` is a spare placeholder.
  bindings_.buffers[buffer].storage = TraceRef(std::move(result));
}

void fail_not_computed(const char* op) {
  fail(
      "{}: this tensor has no values. It was made in a compiled step that threw before computing "
      "it, or that is still running on another thread. Compute it anew, or use it after the step.",
      op);
}

}  // namespace reprise::detail
