#include "properties/choices.h"

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace reprise::test {
namespace {

constexpr std::uint64_t kDefaultSeed = 1;
constexpr std::size_t kRowLength = 96;

/// The boldest simplifications come first.
rc::Seq<Rows> simpler(const Rows& rows) {
  std::vector<Rows> candidates;
  const auto count = std::ssize(rows);
  for (auto length = count / 2; length > 0; length /= 2) {
    for (auto end = count; end >= length; end -= length) {
      Rows& fewer = candidates.emplace_back(rows);
      fewer.erase(fewer.begin() + end - length, fewer.begin() + end);
    }
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t cut = rows[i].size(); cut > 0; cut /= 2) {
      candidates.emplace_back(rows)[i].resize(rows[i].size() - cut);
    }
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t j = 0; j < rows[i].size(); ++j) {
      if (rows[i][j] == 0) continue;
      candidates.emplace_back(rows)[i][j] = 0;
      candidates.emplace_back(rows)[i][j] /= 2;
    }
  }
  return rc::seq::fromContainer(std::move(candidates));
}

rc::Gen<Rows> random_rows(int max_rows) {
  return [max_rows](rc::Random random, int size) {
    Rows rows(1 + std::min(size, rc::kNominalSize) * (max_rows - 1) / rc::kNominalSize,
              Row(kRowLength));
    for (Row& row : rows) {
      for (std::uint16_t& number : row) number = static_cast<std::uint16_t>(random.next());
    }
    return rc::shrinkable::shrinkRecur(std::move(rows), &simpler);
  };
}

rc::detail::TestParams parameters_for(const Trials& trials) {
  rc::detail::Configuration defaults;
  defaults.testParams = {.seed = kDefaultSeed, .maxSuccess = trials.cases, .maxDiscardRatio = 1};
  const char* overrides = std::getenv("RC_PARAMS");
  return rc::detail::configFromString(overrides != nullptr ? overrides : "", defaults).testParams;
}

}  // namespace

// rc::check has one number of cases for all properties, and no default seed but the clock's.
void for_all(const Trials& trials,
             const std::function<testing::AssertionResult(const Rows&)>& property) {
  using rc::detail::CaseResult;
  using Reproductions = decltype(rc::detail::Configuration::reproduce);
  const auto testable = [&] {
    const testing::AssertionResult result = property(*random_rows(trials.max_rows));
    return CaseResult(result ? CaseResult::Type::Success : CaseResult::Type::Failure,
                      result.message());
  };
  const rc::detail::TestParams parameters = parameters_for(trials);
  rc::detail::TestListenerAdapter silent;
  const auto result = rc::detail::checkTestable(testable, rc::detail::TestMetadata(), parameters,
                                                silent, Reproductions());

  if (rc::detail::FailureResult failure; result.match(failure)) {
    ADD_FAILURE() << "Case " << failure.numSuccess + 1 << " of seed " << parameters.seed
                  << " fails. After " << failure.reproduce.shrinkPath.size() << " shrinks:\n"
                  << failure.description;
  } else if (!result.is<rc::detail::SuccessResult>()) {
    ADD_FAILURE() << result;
  }
}

void discard_case(const char* reason) { RC_DISCARD(reason); }

}  // namespace reprise::test
