// Truncating, padding and decoding.
#include "reprise/data/tokenizer.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(TokenBatch, IsTruncatedWithItsSpecialTokensAndPadded) {
  const data::Tokenizer tokenizer({"[UNK]", "[PAD]", "[CLS]", "[SEP]", "rain", "##s", "it"});
  const data::TokenBatch batch =
      tokenizer.encode_batch(std::vector<std::string>{"it rains it", "rain"}, {.max_length = 5});
  EXPECT_TRUE(holds(batch.ids, {2, 6, 4, 5, 3, 2, 4, 3, 1, 1}));
  EXPECT_TRUE(holds(batch.padding, {0, 0, 0, 0, 0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("It rains"), {.skip_special_tokens = true}),
            "it rains");
  EXPECT_TRUE(throws([&] { tokenizer.decode(std::vector{7}); }, {"7"}));
}

}  // namespace
}  // namespace reprise::test
