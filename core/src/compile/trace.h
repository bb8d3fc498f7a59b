// The trace, which is `compile`'s intermediate representation: the launches and buffers of one call
// of a step, as plain data.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/core/detail/any_kernel.h"
#include "reprise/kernels/detail/elementwise.h"
#include "tensor/launch_site.h"

namespace reprise::detail {

/// A trace's reference to a storage, which can tell when only traces still refer to the storage.
class TraceRef {
 public:
  TraceRef() = default;
  explicit TraceRef(Storage* storage) : storage_(storage) { ++storage->references_from_traces; }
  /// Takes a storage that no one else refers to yet, which spares the atomic operations.
  explicit TraceRef(StorageRef fresh) : storage_(std::move(fresh)) {
    storage_->references_from_traces.store(1, std::memory_order_relaxed);
  }
  TraceRef(TraceRef&&) noexcept = default;
  TraceRef& operator=(TraceRef&& other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~TraceRef() {
    if (get() != nullptr) --storage_->references_from_traces;
  }

  Storage* get() const { return storage_.get(); }
  Storage* operator->() const { return get(); }
  /// The reverse of `TraceRef(StorageRef)`, for a storage that no one else refers to any more.
  StorageRef take_unshared() {
    storage_->references_from_traces.store(0, std::memory_order_relaxed);
    return std::move(storage_);
  }
  bool is_abandoned() const { return storage_->references == storage_->references_from_traces; }

 private:
  StorageRef storage_;
};

/// The unit in which a call is written down, so that two calls are compared as plain integers.
using Word = std::uint64_t;

/// A number's bits, without its type. Compared by its bits, a NaN equals itself.
inline Word to_word(Scalar number) {
  return number.dtype() == DType::float32 ? std::bit_cast<Word>(number.as<double>())
                                          : number.as<Word>();
}
Scalar from_word(Word word, DType dtype);

/// Null unless the kernel is an Elementwise.
inline Elementwise* as_elementwise(AnyKernel& kernel) {
  if (kernel.kind().type != &typeid(Elementwise)) return nullptr;
  return &static_cast<KernelOf<Elementwise>&>(kernel).get();
}

/// Where a buffer's memory comes from.
enum class Origin : std::uint8_t {
  temporary,  ///< Made in the step.
  live,       ///< Filled on the host for each call.
  constant,   ///< Made in the step from numbers on the host, which have not changed so far.
  argument,
  captured,  ///< Older than the step: a parameter, say.
};

/// All that may differ between two calls with the same tape.
struct Bindings {
  struct Buffer {
    /// Null for a buffer of the step's own that has memory, which must be freed as eagerly.
    TraceRef storage;
    Tick identity = 0;
    /// For memory from outside the step, the address at which the step first used it. Offsets count
    /// from here, so that one tape serves every row of a data set.
    std::byte* anchor = nullptr;
    std::size_t bytes = 0;
    std::size_t host_offset = 0;
    Origin origin = Origin::temporary;
  };

  std::vector<Buffer> buffers;  ///< The defined tensors among the arguments come first, in order.
  std::vector<Word> numbers;    ///< The numbers of all launches, in order.
  std::vector<std::byte> host_bytes;  ///< The contents of live and constant buffers.
};

struct Trace {
  /// A storage. If it comes from outside the step, only the part that the step used.
  struct Buffer {
    bool is_from_outside() const { return origin >= Origin::argument; }

    Origin origin = Origin::temporary;
    std::size_t bytes = 0;
    std::size_t host_offset = 0;
    bool is_written = false;
    bool is_kept = false;  ///< Made in the step and alive after it, as a result is.

    // These members describe memory from outside the step.
    Tick identity = 0;
    std::byte* anchor = nullptr;
    std::ptrdiff_t start = 0;      ///< From the anchor.
    std::size_t misalignment = 0;  ///< From kBufferAlignment.
    int changes = 0;               ///< How often it has lately been other memory than before.
    bool moves = false;            ///< Whether a plan expects it elsewhere on each call.
  };

  static constexpr int kNoBuffer = -1;

  struct Operand {
    FieldName name;
    kernels::View* view;  ///< Inside the launch's kernel.
    Access access;
    int buffer;
    std::ptrdiff_t offset;  ///< In bytes.
  };

  struct Number {
    FieldName name;
    DType dtype;
    std::size_t place;  ///< Among the numbers of all launches.
  };

  struct Launch {
    /// A copy of the launch, with a kernel of its own.
    Launch clone() const;
    /// Replaces `values` with this launch's numbers in another call.
    void numbers_in(const Bindings& bindings, std::vector<Scalar>& values) const;

    LaunchSite site;
    std::unique_ptr<AnyKernel> kernel;
    kernels::Prepared prepared;
    std::vector<Operand> operands;
    std::vector<Number> numbers;
    std::size_t position = 0;  ///< Among the launches of the trace.
  };

  /// Whether a live or constant buffer is the same in the `host_bytes` of another call.
  bool has_contents(std::size_t buffer, const std::vector<std::byte>& other) const;
  bool has_varying_number(const Launch& launch) const;
  /// That of the launches, or without any the CPU.
  Device target() const { return device.value_or(Device::cpu()); }

  /// Expects to vary whatever did in an earlier trace with the same tape, or differs from it.
  /// Memory from outside must change twice, since a GPU copies what moves on each call, and the
  /// count starts anew if `earlier` has long been replayed. True if a plan of this trace would
  /// serve both.
  bool learn_from(const Trace& earlier, bool has_settled);

  /// The kernels, layouts and flow of data, without what is in `Bindings`.
  std::vector<Word> tape;
  std::optional<Device> device;
  std::int64_t bans = 0;  ///< The count of GPU kernel bans when recording began.
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<Word> numbers;
  std::vector<std::uint8_t> varies;  ///< By number.
  std::vector<std::byte> host_bytes;
  bool has_changed = false;  ///< Whether anything but an argument or a live value has varied.
};

inline constexpr std::size_t kBufferAlignment = 256;

/// The first thing that `now` does differently, as a clause.
std::string first_difference(const Trace& before, const Trace& now);

}  // namespace reprise::detail
