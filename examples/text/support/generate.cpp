// Draws the words of made-up headlines.
#include "generate.h"

#include <array>
#include <random>
#include <string_view>

namespace examples::text {
namespace {

struct Topic {
  std::string_view name;
  std::array<std::string_view, 10> words;
};

constexpr Topic kTopics[] = {{"business",
                              {"shares", "profit", "market", "bank", "merger", "prices",
                               "investors", "sales", "tax", "exports"}},
                             {"science",
                              {"telescope", "software", "genome", "orbit", "chip", "laboratory",
                               "robot", "fossil", "network", "vaccine"}},
                             {"sports",
                              {"goal", "coach", "league", "medal", "striker", "final", "referee",
                               "season", "race", "champion"}},
                             {"world",
                              {"minister", "border", "election", "treaty", "embassy", "troops",
                               "summit", "parliament", "refugees", "president"}}};

constexpr std::string_view kCommon[] = {"the",  "a",     "of",     "in",    "on",   "after", "says",
                                        "new",  "today", "report", "first", "and",  "to",    "with",
                                        "week", "plans", "could",  "more",  "than", "as",    "for"};

}  // namespace

reprise::data::LabeledText generate_news(std::int64_t rows) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the data must repeat.
  const auto pick = [&](const auto& list) -> const auto& {
    return list[random() % std::size(list)];
  };
  reprise::data::LabeledText news{.id_column = "row"};
  for (const Topic& topic : kTopics) news.class_names.emplace_back(topic.name);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t label = row % std::ssize(kTopics);
    std::string text(pick(kTopics[label].words));
    for (auto words = 25 + random() % 50; words > 0; --words) {
      const auto kind = random() % 10;
      text += ' ';
      text += kind == 0   ? pick(kTopics[label].words)
              : kind == 1 ? pick(pick(kTopics).words)
                          : pick(kCommon);
    }
    news.texts.push_back(text + '.');
    news.labels.push_back(label);
    news.ids.push_back(std::to_string(row + 1));
  }
  return news;
}

}  // namespace examples::text
