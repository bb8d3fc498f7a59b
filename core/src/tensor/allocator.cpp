// The caching allocator. Freed blocks wait in a list for their size class. On a GPU all work is on
// one stream, so a block can be handed out again at once, even if its last reader has yet to run.
// Pinned memory has a cache for each GPU; whoever copies from a block holds it until that is done.
// Rounding and reuse hide bugs from memory checkers, so `allocates_exactly()` turns both off.
#include "tensor/allocator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "reprise/core/detail/thread_scopes.h"
#include "reprise/core/memory.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/cuda_transfer.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/fork.h"
#include "tensor/context.h"
#include "tensor/transfer.h"

namespace reprise {
namespace detail {
namespace {

constexpr std::size_t kGranule = 256;
constexpr int kClassBits = 3;  // Eight classes to each doubling, so at most an eighth is wasted.
constexpr std::size_t kClasses = 64 << kClassBits;
// With shapes that keep changing, every class would come to hold blocks. So the cache holds no more
// than twice the most ever in use, plus this.
constexpr std::size_t kSlackBytes = std::size_t{64} << 20;

struct SizeClass {
  std::size_t index;
  std::size_t capacity;
};

SizeClass size_class(std::size_t bytes) {
  const std::size_t last = (std::max<std::size_t>(bytes, 1) - 1) / kGranule;
  const int shift = std::max(0, static_cast<int>(std::bit_width(last)) - kClassBits - 1);
  return {(static_cast<std::size_t>(shift) << kClassBits) + (last >> shift),
          (((last >> shift) + 1) << shift) * kGranule};
}

double megabytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

/// Unlike `cpu::allocate`, it rounds nothing up, to a page or to the alignment.
void* allocate_exactly_on_cpu(std::size_t bytes) {
  void* memory = nullptr;
  return posix_memalign(&memory, kGranule, bytes) == 0 ? memory : nullptr;
}

class Cache;

/// What every storage is. Its memory is a cache's, a user's, another storage's, or none.
struct Block : Storage {
  Cache* home = nullptr;
  bool is_adopted = false;
  std::shared_ptr<const void> keeper;  ///< Keeps adopted memory alive.
};

class Cache {
 public:
  /// If `pinned`, the memory is on the host, for copies to `device`.
  explicit Cache(Device device, bool pinned = false) : device_(device), pinned_(pinned) {}

  bool pinned() const { return pinned_; }

  Storage* take(const char* op, std::size_t bytes) {
    SizeClass wanted = size_class(bytes);
    if (is_exact_) wanted.capacity = std::max<std::size_t>(bytes, 1);
    const std::scoped_lock lock(mutex_);
    Storage* storage = free_[wanted.index];
    if (storage != nullptr) {
      free_[wanted.index] = storage->next_free;
      stats_.cached_bytes -= wanted.capacity;
    } else {
      storage = from_system(op, bytes, wanted.capacity);
    }
    stats_.in_use_bytes += wanted.capacity;
    stats_.peak_in_use_bytes = std::max(stats_.peak_in_use_bytes, stats_.in_use_bytes);
    return storage;
  }

  void put(Storage* storage) noexcept {
    const std::scoped_lock lock(mutex_);
    storage->next_free = std::exchange(free_[size_class(storage->capacity).index], storage);
    stats_.in_use_bytes -= storage->capacity;
    stats_.cached_bytes += storage->capacity;
    if (is_exact_) shrink_to(0);
  }

  void empty() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
  }

  MemoryStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  Storage* from_system(const char* op, std::size_t bytes, std::size_t capacity) {
    // The step that failed has left the memory full, and the driver and the vendors' libraries
    // cannot ask the cache for what they need.
    if (std::exchange(ran_out_, false)) shrink_to(0);
    const std::size_t needed = stats_.in_use_bytes + capacity;
    shrink_to(2 * std::max(stats_.peak_in_use_bytes, needed) - needed + kSlackBytes);
    auto storage = std::make_unique<Block>();
    void* memory = ask(capacity);
    if (memory == nullptr) {
      shrink_to(0);
      memory = ask(capacity);
    }
    if (memory == nullptr) {
      ran_out_ = true;
      throw OutOfMemory(fmt::format(
          "{}: out of memory on {}: it needs {:.1f} MB, and tensors there hold {:.1f} MB. Use a "
          "smaller batch or model.",
          op, pinned_ ? "cpu (pinned)" : to_string(device_), megabytes(bytes),
          megabytes(stats_.in_use_bytes)));
    }
    ++stats_.system_allocations;
    storage->data = static_cast<std::byte*>(memory);
    storage->capacity = capacity;
    storage->device = pinned_ ? Device::cpu() : device_;
    storage->home = this;
    return storage.release();
  }

  void* ask(std::size_t bytes) const {
    if (pinned_) return cuda::allocate_pinned(device_.index(), bytes);
    if (device_.is_cuda()) return cuda::allocate(device_.index(), bytes);
    return is_exact_ ? allocate_exactly_on_cpu(bytes) : cpu::allocate(bytes);
  }

  void give_back(const Block& block) const {
    if (pinned_) return cuda::release_pinned(device_.index(), block.data);
    if (device_.is_cuda()) return cuda::release(device_.index(), block.data);
    is_exact_ ? std::free(block.data) : cpu::release(block.data, block.capacity);
  }

  /// Gives cached blocks back to the system, the largest first.
  void shrink_to(std::size_t cached_bytes) {
    for (std::size_t index = kClasses; index-- > 0 && stats_.cached_bytes > cached_bytes;) {
      while (free_[index] != nullptr && stats_.cached_bytes > cached_bytes) {
        const std::unique_ptr<Block> block(static_cast<Block*>(free_[index]));
        free_[index] = block->next_free;
        stats_.cached_bytes -= block->capacity;
        give_back(*block);
      }
    }
  }

  Device device_;
  bool pinned_;
  bool is_exact_ = allocates_exactly();
  ForkSafeMutex mutex_;
  std::array<Storage*, kClasses> free_ = {};
  MemoryStats stats_;
  bool ran_out_ = false;
};

struct GpuCaches {
  explicit GpuCaches(Device gpu) : on_device(gpu), pinned(gpu, true) {}

  Cache on_device, pinned;
};

// The caches are never destroyed: a static tensor may be freed after them.
GpuCaches& caches_of(Device gpu) {
  static const auto* const gpus = [] {
    auto* caches = new std::vector<std::unique_ptr<GpuCaches>>;
    for (int i = 0; i < cuda_device_count(); ++i) {
      caches->push_back(std::make_unique<GpuCaches>(Device::cuda(i)));
    }
    return caches;
  }();
  return *(*gpus)[gpu.index()];
}

Cache& cache_of(Device device) {
  if (device.is_cuda()) return caches_of(device).on_device;
  static auto* const host = new Cache(Device::cpu());
  return *host;
}

constinit thread_local Device pinned_for;
constinit thread_local ReleaseOnOutOfMemory* innermost_expendable = nullptr;

std::atomic<Tick> ticks = 1;

Storage* take_making_room(const char* op, std::size_t bytes, Device device) {
  try {
    return cache_of(device).take(op, bytes);
  } catch (const OutOfMemory&) {
    if (!ReleaseOnOutOfMemory::release_all(device)) throw;
    return cache_of(device).take(op, bytes);
  }
}

/// Waits for the work queued so far, and leaves any error of the device's for the next read.
void wait_quietly(Device device) noexcept {
  try {
    const cuda::Transfer fence(device.index(), {});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

bool allocates_exactly() {
  static const bool is_on = [] {
    const char* variable = std::getenv("REPRISE_EXACT_ALLOCATIONS");
    const std::string_view text = variable != nullptr ? variable : "";
    if (!text.empty() && text != "0" && text != "1") {
      fail("REPRISE_EXACT_ALLOCATIONS is \"{}\": set it to 1 for exact allocations, or to 0.",
           text);
    }
    return text == "1";
  }();
  return is_on;
}

Tick next_tick() { return ticks.fetch_add(1, std::memory_order_relaxed); }
Tick current_tick() { return ticks.load(std::memory_order_relaxed); }

StorageRef allocate_storage(const char* op, std::size_t bytes, Device device) {
  const bool pins = device.is_cpu() && pinned_for.is_cuda();
  Storage* storage =
      pins ? caches_of(pinned_for).pinned.take(op, bytes) : take_making_room(op, bytes, device);
  storage->bytes = bytes;
  storage->created = next_tick();
  StorageRef result(storage);
  // Padding that a kernel never writes must not pass for a NaN.
  if (context.checks_nan)
    write_from_host(device, storage->data, std::vector<char>(bytes).data(), bytes);
  return result;
}

ReleaseOnOutOfMemory::ReleaseOnOutOfMemory(StorageRef& storage)
    : storage_(storage), outer_(std::exchange(innermost_expendable, this)) {}
ReleaseOnOutOfMemory::~ReleaseOnOutOfMemory() { innermost_expendable = outer_; }

bool ReleaseOnOutOfMemory::release_all(Device device) {
  bool released = false;
  for (const ReleaseOnOutOfMemory* each = innermost_expendable; each != nullptr;
       each = each->outer_) {
    if (each->storage_.get() == nullptr || each->storage_->device != device) continue;
    each->storage_ = {};
    released = true;
  }
  return released;
}

StorageRef make_placeholder() {
  StorageRef storage(new Block);
  reset_placeholder(*storage.get());
  return storage;
}

void reset_placeholder(Storage& storage) noexcept {
  storage.data = std::bit_cast<std::byte*>(kPlaceholderAddress);
  storage.owner = {};
}

void move_memory(Storage& from, Storage& placeholder) noexcept {
  std::swap(from.data, placeholder.data);
  std::swap(from.capacity, placeholder.capacity);
  std::swap(static_cast<Block&>(from).home, static_cast<Block&>(placeholder).home);
}

StorageRef adopt_storage(std::byte* data, std::size_t bytes, Device device,
                         std::shared_ptr<const void> keeper) {
  auto* const block = new Block;
  block->data = data;
  block->bytes = bytes;
  block->device = device;
  block->created = next_tick();
  block->is_adopted = true;
  block->keeper = std::move(keeper);
  return StorageRef(block);
}

bool is_adopted(const Storage& storage) { return static_cast<const Block&>(storage).is_adopted; }

void recycle(Storage* storage) noexcept {
  if (storage->capacity == 0) {
    const std::unique_ptr<Block> block(static_cast<Block*>(storage));
    // The keeper may free memory that queued work still uses, and knows nothing of our stream.
    if (block->keeper != nullptr && block->device.is_cuda()) wait_quietly(block->device);
    return;
  }
  storage->witness.reset();
  static_cast<Block*>(storage)->home->put(storage);
}

PinNewTensors::PinNewTensors(Device destination)
    : previous_(std::exchange(pinned_for, destination)) {}
PinNewTensors::~PinNewTensors() { pinned_for = previous_; }

bool is_pinned(const Storage& storage) {
  return storage.capacity != 0 && static_cast<const Block&>(storage).home->pinned();
}

}  // namespace detail

MemoryStats memory_stats(Device device) { return detail::cache_of(device).stats(); }

void empty_cache(Device device) {
  detail::cache_of(device).empty();
  if (device.is_cuda()) detail::caches_of(device).pinned.empty();
}

}  // namespace reprise
