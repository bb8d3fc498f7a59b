#include <cmath>
#include <fstream>
#include <sstream>

#include "reprise/nn/metric_log.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

class MetricLog : public testing::Test {
 protected:
  /// The table without its last column, the time.
  std::string rows() const {
    std::istringstream table(read_file(folder / "metrics.csv"));
    std::string text;
    for (std::string line; std::getline(table, line);)
      text += line.substr(0, line.rfind(',')) + ";";
    return text;
  }

  const TemporaryFolder folder;
};

TEST_F(MetricLog, WritesARowForEachNumber) {
  nn::MetricLog log(folder.path());
  log.add("train/loss", 1, 0.1);
  log.add("accuracy", 1, NAN);
  log.flush();
  EXPECT_EQ(rows(), "step,name,value;1,train/loss,0.1;1,accuracy,nan;");
  EXPECT_TRUE(throws([&] { log.add("a,b", 1, 0); }, {"\"a,b\"", "comma"}));
  EXPECT_TRUE(throws([&] { log.add("loss", 0, 0); }, {"step 0", "reached step 1"}));
}

TEST_F(MetricLog, AResumedLogDropsLaterStepsAndARowCutShort) {
  {
    nn::MetricLog log(folder.path());
    for (int step = 1; step <= 3; ++step) log.add("loss", step, step);
  }
  nn::MetricLog(folder.path(), {.resume_after = 1}).add("loss", 2, 20);
  std::ofstream(folder / "metrics.csv", std::ios::app) << "2,lo";
  nn::MetricLog(folder.path(), {.resume_after = 2}).add("loss", 3, 30);
  EXPECT_EQ(rows(), "step,name,value;1,loss,1;2,loss,20;3,loss,30;");
}

TEST_F(MetricLog, KeepsTheRowsThatItDrops) {
  for (const char* aside : {"metrics.dropped-1.csv", "metrics.dropped-2.csv"}) {
    nn::MetricLog(folder.path(), {.resume_after = 0}).add(aside, 1, 1);
    const std::string earlier = read_file(folder / "metrics.csv");
    const nn::MetricLog again(folder.path(), {.resume_after = 0});
    EXPECT_EQ(read_file(folder / aside), earlier);
  }
}

TEST_F(MetricLog, RefusesAFolderInUse) {
  const nn::MetricLog first(folder.path());
  EXPECT_TRUE(throws([&] { nn::MetricLog(folder.path(), {.resume_after = 0}); }, {"in use"}));
}

TEST_F(MetricLog, WritesNoFormula) {
  nn::MetricLog(folder.path()).add("=cmd()", 1, -1);
  EXPECT_EQ(rows(), "step,name,value;1,'=cmd(),-1;");
}

TEST_F(MetricLog, OverwritesNothing) {
  folder.write("metrics.csv", "basin,NSE\n");
  EXPECT_TRUE(throws([&] { nn::MetricLog{folder.path()}; }, {"another run"}));
  EXPECT_TRUE(
      throws([&] { nn::MetricLog(folder.path(), {.resume_after = 0}); }, {"metrics.csv:1"}));
  EXPECT_EQ(read_file(folder / "metrics.csv"), "basin,NSE\n");
}

}  // namespace
}  // namespace reprise::test
