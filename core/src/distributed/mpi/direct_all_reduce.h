// An all-reduce in which each rank sends its numbers to all the others, a piece at a time.
//
// For few ranks Open MPI's own reduces to one and then broadcasts, which uses a link in one
// direction at a time. It also sends zeros, which are most of an embedding's gradient.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "distributed/mpi/calls.h"
#include "distributed/mpi/zero_blocks.h"
#include "reprise/core/detail/transport.h"

namespace reprise::detail {

/// Whether the requests are complete. A call of MPI may take in only one message, so it tries
/// again.
inline bool are_complete(std::span<MPI_Request> requests,
                         MPI_Status* statuses = MPI_STATUSES_IGNORE) {
  constexpr int kTries = 3;
  int is_done = 0;
  for (int i = 0; i < kTries && is_done == 0; ++i) {
    check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &is_done, statuses),
          "MPI_Testall");
  }
  return is_done != 0;
}

/// It keeps its memory from one collective to the next, which spares the page faults.
class DirectAllReduce {
 public:
  static bool serves(const Collective& collective, Place place) {
    constexpr std::int64_t kMostBytes = 64 << 20;
    return collective.kind != Collective::Kind::broadcast && place.size <= kMostRanks &&
           collective.bytes() <= kMostBytes;
  }

  void start(const Collective& collective, void* data, Place place, MPI_Comm communicator) {
    collective_ = collective;
    place_ = place;
    const std::span own(static_cast<std::byte*>(data), collective.bytes());
    received_.resize(std::max(received_.size(), (place.size - 1) * own.size()));
    std::byte* room = received_.data();
    for (std::size_t done = 0; done < own.size(); done += kPieceBytes) {
      Piece& piece = pieces_.emplace_back();
      const std::span mine = own.subspan(done, std::min(kPieceBytes, own.size() - done));
      piece.encoded = without_zero_blocks(mine);
      const std::span sent = piece.encoded.empty() ? mine : piece.encoded;
      for (int rank = 0; rank < place.size; ++rank) {
        piece.terms[rank] = mine;
        if (rank == place.rank) continue;
        piece.terms[rank] = {std::exchange(room, room + mine.size()), mine.size()};
        check(MPI_Irecv(piece.terms[rank].data(), static_cast<int>(mine.size()), MPI_BYTE, rank, 0,
                        communicator, &piece.requests[rank]),
              "MPI_Irecv");
        check(MPI_Isend(sent.data(), static_cast<int>(sent.size()), MPI_BYTE, rank, 0, communicator,
                        &piece.requests[kMostRanks + rank]),
              "MPI_Isend");
      }
    }
  }

  /// Combines the pieces that have come and gone, and tells whether that is all.
  bool poll() {
    Statuses statuses;
    while (!pieces_.empty() && are_complete(pieces_.front().requests, statuses.data())) {
      combine(pieces_.front(), statuses);
      pieces_.pop_front();
    }
    return pieces_.empty();
  }

 private:
  static constexpr int kMostRanks = 3;
  static constexpr int kRequests = 2 * kMostRanks;
  /// Below TCP's eager limit, so that the system sends it while this rank computes.
  static constexpr std::size_t kPieceBytes = 60 << 10;

  using Statuses = std::array<MPI_Status, kRequests>;

  struct Piece {
    Piece() { requests.fill(MPI_REQUEST_NULL); }

    std::array<std::span<std::byte>, kMostRanks> terms;  ///< Each rank's numbers.
    std::vector<std::byte> encoded;
    std::array<MPI_Request, kRequests> requests;  ///< The receives by rank, and then the sends.
  };

  /// All ranks combine in one order, and so get the same bits.
  void combine(const Piece& piece, const Statuses& statuses) const {
    const std::span mine = piece.terms[place_.rank];
    for (int rank = 0; rank < place_.size; ++rank) {
      if (rank != place_.rank) {
        int arrived = 0;
        check(MPI_Get_count(&statuses[rank], MPI_BYTE, &arrived), "MPI_Get_count");
        if (arrived < std::ssize(mine)) restore_zero_blocks(piece.terms[rank], arrived);
      }
      if (rank == 0) continue;
      check(MPI_Reduce_local(piece.terms[rank - 1].data(), piece.terms[rank].data(),
                             static_cast<int>(std::ssize(mine) / collective_.bytes_each()),
                             type_of(collective_.number), operation_of(collective_)),
            "MPI_Reduce_local");
    }
    if (place_.rank + 1 < place_.size)
      std::ranges::copy(piece.terms[place_.size - 1], mine.begin());
  }

  Collective collective_;
  Place place_;
  std::vector<std::byte> received_;
  std::deque<Piece> pieces_;
};

}  // namespace reprise::detail
