// What one call of a step did, as plain data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launch_site.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/detail/any_kernel.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail {

/// A trace's reference to a storage, which can tell when only traces still refer to that.
class TraceRef {
 public:
  TraceRef() = default;
  explicit TraceRef(Storage* storage) : storage_(storage) { ++storage->references_from_traces; }
  TraceRef(TraceRef&&) noexcept = default;
  TraceRef& operator=(TraceRef&& other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~TraceRef() {
    if (get() != nullptr) --storage_->references_from_traces;
  }

  Storage* get() const { return storage_.get(); }
  bool is_abandoned() const { return storage_->references == storage_->references_from_traces; }

 private:
  StorageRef storage_;
};

struct Trace {
  /// Where a buffer's memory comes from.
  enum class Origin : std::uint8_t {
    temporary,  ///< Made in the step.
    live,       ///< Filled on the host before each call.
    constant,   ///< Made in the step from numbers on the host.
    argument,
    captured,  ///< Older than the step: a parameter, say.
  };

  /// A storage, as the step saw it.
  struct Buffer {
    Origin origin = Origin::temporary;
    std::size_t bytes = 0;
    std::size_t misalignment = 0;     ///< Of an argument, from kBufferAlignment.
    TraceRef storage;                 ///< Of a captured or constant buffer.
    std::vector<std::byte> contents;  ///< Of a constant.
    bool is_written = false;
  };

  static constexpr int kNoBuffer = -1;

  struct Operand {
    FieldName name;
    kernels::View* view;  ///< Inside the launch's kernel.
    Access access;
    int buffer;
    std::size_t offset;  ///< In bytes.
  };

  struct Number {
    FieldName name;
    Scalar value;
  };

  struct Launch {
    LaunchSite site;
    std::unique_ptr<AnyKernel> kernel;
    kernels::Prepared prepared;
    std::vector<Operand> operands;
    std::vector<Number> numbers;
  };

  struct Live {
    int buffer;
    std::weak_ptr<const void> source;  ///< Not owned, so that its end makes the trace obsolete.
    const void* source_address;        ///< Null if there is none.
    std::function<void(void*)> fill;
  };

  struct Result {
    int buffer = kNoBuffer;
    std::int64_t offset = 0;
    DType dtype = DType::float32;
    Shape shape;
    Strides strides;

    friend bool operator==(const Result&, const Result&) = default;
  };

  /// A parameter or buffer as it was when the step first used it.
  struct Dependency {
    std::weak_ptr<Cell> cell;
    std::int64_t revision;
    bool frozen;
  };

  enum class Standing : std::uint8_t {
    applies,
    other_freezing,  ///< It will apply again when the same parameters are frozen.
    obsolete,        ///< Something that it uses has been moved, replaced, destroyed or banned.
  };

  Standing standing() const;

  std::optional<Device> device;
  std::int64_t bans = cuda::ban_count();  ///< Of GPU kernels, when recording began.
  std::vector<Buffer> buffers;  ///< The defined tensors among the arguments come first, in order.
  std::vector<Launch> launches;
  std::vector<Live> lives;
  std::vector<Dependency> dependencies;
  std::vector<Result> results;
  std::string result_values;                 ///< The host values in the result, as bytes.
  std::shared_ptr<const void> result_shell;  ///< The result without its tensors.
};

inline constexpr std::size_t kBufferAlignment = 256;

/// The first thing that `now` does differently, as a clause, or nothing.
std::optional<std::string> first_difference(const Trace& before, const Trace& now);

}  // namespace reprise::detail
