// A few steps of every example, for the emulator or a memory checker to watch. The sizes are odd,
// so that tiles are ragged.
#include <cmath>
#include <ostream>

#include "examples/example_run.h"
#include "gcn/support/program.h"
#include "gin/support/program.h"
#include "runoff/support/program.h"
#include "sparse_cnn/support/program.h"
#include "support/testing.h"
#include "text/support/program.h"
#include "trajectory/support/program.h"

namespace reprise::test {
namespace {

struct Case {
  const char* name;
  Program program;
  Flags flags;
};

std::ostream& operator<<(std::ostream& out, const Case& example) { return out << example.name; }

std::vector<Case> cases() {
  return {
      {"gcn", examples::gcn::run, {"--nodes", "71", "--hidden", "7", "--epochs", "4"}},
      {"gin",
       examples::gin::run,
       {"--graphs", "11", "--hidden", "5", "--layers", "2", "--epochs", "4"}},
      {"text",
       examples::text::run,
       {"--width", "6", "--feedforward", "7", "--heads", "2", "--max-length", "3", "--rows", "25",
        "--batch-size", "5", "--max-steps", "4"}},
      {"runoff",
       examples::runoff::run,
       {"--generated-basins", "1", "--generated-years", "1", "--seq-length", "3", "--hidden", "5",
        "--batch-size", "37", "--epochs", "1", "--steps-per-epoch", "4"}},
      {"sparse_cnn",
       examples::sparse_cnn::run,
       {"--model", "conv4", "--size", "4", "--samples", "20", "--batch-size", "3", "--max-steps",
        "4", "--form", "sparse", "--density", "0.05"}},
      {"trajectory", examples::trajectory::run, {"--scenes", "1", "--epochs", "4"}},
  };
}

double first_loss(const ExampleRun& run) {
  for (const nlohmann::json& curve : run.json["curves"]) {
    if (curve["name"] == "train/loss") return curve["points"][0][1];
  }
  return NAN;
}

class FewSteps : public testing::TestWithParam<Case> {};

TEST_P(FewSteps, InTheDefaultPrecisionReachAReplayAndStartAtTheCpusLoss) {
  const auto& [name, program, flags] = GetParam();
  const ExampleRun here = run_example(program, flags + Flags{"--precision", "auto"});
  ASSERT_EQ(here.status, 0) << here.errors;
  EXPECT_GT(here.json["timing"]["replayed_steps"], 0);
  const ExampleRun cpu = run_example(program, flags + Flags{"--device", "cpu", "--eager"});
  ASSERT_EQ(cpu.status, 0) << cpu.errors;
  EXPECT_NEAR(first_loss(here) / first_loss(cpu), 1, 1e-2);
}

INSTANTIATE_TEST_SUITE_P(Of, FewSteps, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace reprise::test
