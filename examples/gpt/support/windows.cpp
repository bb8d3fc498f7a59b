// Tokenizes the text and cuts it into windows, or first makes one up.
#include "windows.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace examples::gpt {
namespace {

using namespace reprise;

std::string generate_sentences(std::int64_t count) {
  constexpr const char* kWho[] = {"The miller", "A fox", "Her brother", "The old captain",
                                  "Our neighbour"};
  constexpr const char* kDid[] = {"found", "painted", "carried", "sold", "forgot", "mended"};
  constexpr const char* kWhat[] = {"a lantern", "the boat", "two baskets", "an apple", "the map"};
  constexpr const char* kWhere[] = {"by the river", "in the morning", "at the market",
                                    "after the storm"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the data must repeat.
  std::string text;
  const auto add = [&](const auto& words, const char* end) {
    text.append(words[random() % std::size(words)]).append(end);
  };
  for (std::int64_t i = 0; i < count; ++i) {
    add(kWho, " ");
    add(kDid, " ");
    add(kWhat, " ");
    add(kWhere, ".\n");
  }
  return text;
}

Tensor windows_of(std::span<const std::int32_t> ids, std::int64_t first, std::int64_t count,
                  std::int64_t context) {
  Tensor windows = empty({count, context + 1}, {.dtype = DType::int32});
  std::int32_t* to = windows.span<std::int32_t>().data();
  for (std::int64_t i = first; i < first + count; ++i)
    to = std::copy_n(&ids[i * context], context + 1, to);
  return windows;
}

}  // namespace

Windows read_windows(const Options& options, const data::Tokenizer& tokenizer) {
  const std::string& file = options.run.data;
  const std::vector<std::int32_t> ids =
      tokenizer.encode(file.empty() ? generate_sentences(options.sentences)
                                    : data::read_text(file, {options.encoding}),
                       {.add_special_tokens = false});
  const std::string name =
      file.empty() ? "generated sentences (pass --data for a real file)" : file;
  const std::int64_t count = (std::ssize(ids) - 1) / options.context;
  if (count < 2) {
    throw Error(fmt::format(
        "{}: its {} tokens do not fill two windows of {}. Lower --context, or give a longer text.",
        name, ids.size(), options.context));
  }
  const std::int64_t tested = std::max<std::int64_t>(count / 10, 1);
  fmt::print("data: {}; {} tokens, in {} windows of {} to train on and {} to test\n", name,
             ids.size(), count - tested, options.context, tested);
  return {windows_of(ids, 0, count - tested, options.context),
          windows_of(ids, count - tested, tested, options.context)};
}

}  // namespace examples::gpt
