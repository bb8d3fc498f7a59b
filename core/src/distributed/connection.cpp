// Runs a collective after an all-gather of the ranks' requests, and handles a rank's leaving.
#include "distributed/connection.h"

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

/// How long a rank that has failed waits to tell the others. They may be stuck waiting for its GPU.
constexpr std::chrono::seconds kPatienceAfterFailure{10};
/// Another rank may take long to arrive, but a transfer moves on only while it is polled.
constexpr RollCall::Seconds kSpinForRanks{0.002}, kSpinForTransfer{2};

Collective bytes_from(int root, std::size_t count) {
  return {
      .kind = Collective::Kind::broadcast, .root = root, .count = static_cast<std::int64_t>(count)};
}

}  // namespace

struct Connection::Announcement {
  std::array<char, 24> op = {};
  Collective collective = {};  ///< On leaving, its count is the length of the reason.
  std::uint32_t layout = 0;
  bool on_gpu = false;
  bool is_leaving = false;

  std::string describe() const {
    return fmt::format("{} on {} number{} on {}", op.data(), collective.count,
                       collective.count == 1 ? "" : "s", on_gpu ? "a GPU" : "the CPU");
  }

  friend bool operator==(const Announcement&, const Announcement&) = default;
};

Connection::Connection(std::unique_ptr<Transport> transport,
                       const distributed::WorldOptions& options)
    : transport_(std::move(transport)),
      place_(transport_->place()),
      roll_call_(*transport_, options) {}

Connection::~Connection() {
  try {
    leave(std::uncaught_exceptions() > 0 ? "it threw an exception" : "");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no one left to tell.
  }
}

void Connection::require_open(const char* op) const {
  if (why_ended_) fail("{}: {}", op, *why_ended_);
}

void Connection::post(const Request& request, void* data) {
  require_open(request.op);
  posted_.push_back({request, data});
  keep_going();
}

void Connection::post(const Request& request, void* data, const kernels::CudaStream& stream) {
  while (!posted_.empty()) wait_and_advance();
  const cuda::Communicator& communicator = communicator_for(request.op, stream.device);
  agree(request, true);
  bytes_exchanged_ += request.collective.bytes();
  if (request.collective.count == 0) return;
  communicator.enqueue(request.collective, data, stream);
  op_on_gpu_ = request.op;
}

void Connection::await(const void* data, Stage stage) {
  const auto is_behind = [&](const Posted& each) {
    return each.data == data && each.stage < stage;
  };
  while (std::ranges::any_of(posted_, is_behind)) wait_and_advance();
  if (stage == Stage::done) finish_on_gpu();
}

void Connection::finish() {
  while (!posted_.empty()) wait_and_advance();
  finish_on_gpu();
}

/// The host waits, and not the compute stream, so that no update can read an aborted transfer.
void Connection::finish_on_gpu() {
  if (const char* op = std::exchange(op_on_gpu_, nullptr); op != nullptr && communicator_) {
    wait(op, [this] { return communicator_->is_idle(); }, kSpinForTransfer, roll_call_.timeout());
  }
}

bool Connection::can_advance() {
  const Stage stage = posted_.front().stage;
  return stage == Stage::queued ||
         (stage == Stage::announced ? transport_->poll_gather() : transport_->poll());
}

void Connection::keep_going() {
  const auto is_due = [this] {
    try {
      return can_advance();
    } catch (const Error& error) {
      give_up(posted_.front().request.op, error.what());
    }
  };
  while (!posted_.empty() && is_due()) advance();
}

void Connection::wait_and_advance() {
  const Posted& first = posted_.front();
  wait(
      first.request.op, [this] { return can_advance(); },
      first.stage == Stage::moving ? kSpinForTransfer : kSpinForRanks, roll_call_.timeout());
  advance();
}

void Connection::advance() try {
  const auto start_announcing = [this](Posted& next) {
    const Announcement mine = announcement_of(next.request, false);
    gathered_ = transport_->start_gather(std::as_bytes(std::span(&mine, 1)));
    next.stage = Stage::announced;
  };
  auto& [request, data, stage] = posted_.front();
  if (stage == Stage::queued) {
    start_announcing(posted_.front());
  } else if (stage == Stage::announced) {
    require_agreement(request.op, gathered());
    // Ahead of these numbers, so that the link need not idle between them and the next.
    if (posted_.size() > 1) start_announcing(posted_[1]);
    bytes_exchanged_ += request.collective.bytes();
    transport_->start(request.collective, data);
    stage = Stage::moving;
  } else {
    posted_.pop_front();
  }
} catch (...) {
  posted_.clear();
  throw;
}

void Connection::transfer(const char* op, const Collective& collective, void* data) {
  transport_->start(collective, data);
  wait(op, [this] { return transport_->poll(); }, kSpinForTransfer, roll_call_.timeout());
}

void Connection::wait(const char* op, const std::function<bool()>& is_done, RollCall::Seconds spin,
                      RollCall::Seconds timeout) {
  std::optional<std::string> cause;
  try {
    cause = roll_call_.wait(op, is_done, spin, timeout);
  } catch (const Error& error) {
    cause = error.what();
  }
  if (cause) give_up(op, *cause);
}

void Connection::give_up(const char* op, const std::string& cause) {
  why_ended_ = cause;
  others_know_ = false;
  posted_.clear();
  transport_->abandon();
  communicator_.reset();
  fail("{}: {}", op, cause);
}

void Connection::report_progress() {
  if (!why_ended_) roll_call_.report_progress();
}

const cuda::Communicator& Connection::communicator_for(const char* op, int device) {
  if (!communicator_) {
    // What can fail on one rank alone comes before the ranks agree, after which all must join.
    cuda::Communicator::require_library();
    cuda::Communicator::Id id{};
    if (place_.rank == 0) id = cuda::Communicator::make_id();
    agree({.op = "ncclCommInitRank", .collective = bytes_from(0, id.size())}, true);
    transfer(op, bytes_from(0, id.size()), id.data());
    communicator_.emplace(id, place_.rank, place_.size, device);
  }
  if (communicator_->device() == device) return *communicator_;
  fail("{}: the tensor is on cuda:{}, but this rank has joined with cuda:{}. A rank has one GPU.",
       op, device, communicator_->device());
}

Connection::Announcement Connection::announcement_of(const Request& request, bool on_gpu) {
  Announcement mine{.collective = request.collective, .layout = request.layout, .on_gpu = on_gpu};
  std::string_view(request.op).copy(mine.op.data(), mine.op.size() - 1);
  return mine;
}

void Connection::agree(const Request& request, bool on_gpu) {
  require_open(request.op);
  require_agreement(request.op,
                    announce(request.op, announcement_of(request, on_gpu), roll_call_.timeout()));
}

void Connection::require_agreement(const char* op, const std::vector<Announcement>& all) {
  why_ended_ = hear_farewell(all, "");
  const auto odd = std::ranges::find_if(all, [&](const auto& each) { return each != all[0]; });
  if (!why_ended_ && odd != all.end()) {
    const auto rank = odd - all.begin();
    why_ended_ =
        odd->describe() != all[0].describe()
            ? fmt::format(
                  "rank 0 calls {}, but rank {} calls {}. Every rank must make the same calls in "
                  "the same order.",
                  all[0].describe(), rank, odd->describe())
            : fmt::format(
                  "ranks 0 and {} call {} with other shapes, types, masks or options. All must "
                  "have the same model, and gradients for the same parameters: set zeros for any "
                  "that a batch does not reach.",
                  rank, odd->op.data());
  }
  if (!why_ended_) return;
  communicator_.reset();  // What it has queued may be waiting for a rank that is gone.
  fail("{}: {}", op, *why_ended_);
}

std::vector<Connection::Announcement> Connection::announce(const char* op, const Announcement& mine,
                                                           RollCall::Seconds timeout) {
  gathered_ = transport_->start_gather(std::as_bytes(std::span(&mine, 1)));
  wait(op, [this] { return transport_->poll_gather(); }, kSpinForRanks, timeout);
  return gathered();
}

std::vector<Connection::Announcement> Connection::gathered() const {
  std::vector<Announcement> all(place_.size);
  std::ranges::copy(gathered_, std::as_writable_bytes(std::span(all)).begin());
  return all;
}

std::optional<std::string> Connection::hear_farewell(const std::vector<Announcement>& all,
                                                     std::string_view reason) {
  const auto has_failed = [](const auto& one) {
    return one.is_leaving && one.collective.count > 0;
  };
  if (const auto failed = std::ranges::find_if(all, has_failed); failed != all.end()) {
    const auto rank = static_cast<int>(failed - all.begin());
    std::string text(reason);
    text.resize(failed->collective.count);
    transfer("leave", bytes_from(rank, text.size()), text.data());
    return fmt::format("rank {} has failed: {}", rank, text);
  }
  const auto gone = std::ranges::find_if(all, &Announcement::is_leaving);
  if (gone == all.end()) return {};
  return fmt::format("rank {} has already finished. Every rank must take the same number of steps.",
                     gone - all.begin());
}

bool Connection::leave(std::string_view reason) {
  if (why_ended_) return others_know_;
  why_ended_ = "this rank has left the group.";
  others_know_ = false;
  std::vector<Announcement> all;
  try {
    all = announce("leave", {.collective = bytes_from(0, reason.size()), .is_leaving = true},
                   reason.empty() ? roll_call_.timeout() : kPatienceAfterFailure);
    hear_farewell(all, reason);
  } catch (const Error&) {
    return false;
  }
  others_know_ = true;
  const auto is_done = [](const auto& one) { return one.is_leaving && one.collective.count == 0; };
  if (communicator_ && std::ranges::all_of(all, is_done)) communicator_->finish();
  communicator_.reset();
  return others_know_;
}

}  // namespace reprise::detail
