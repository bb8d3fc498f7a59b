// A saved model describes itself, and the files of release 0.1 still open.
#include <fmt/format.h>

#include "data/images/image_writer.h"
#include "examples/example_run.h"
#include "gcn/support/program.h"
#include "gin/support/program.h"
#include "runoff/support/program.h"
#include "sparse_cnn/support/program.h"
#include "support/files.h"
#include "support/testing.h"
#include "text/support/program.h"

namespace reprise::test {
namespace {

namespace fs = std::filesystem;

class SavedModels : public testing::Test {
 protected:
  void SetUp() override {
    if (is_emulated()) GTEST_SKIP() << "It would take too long.";
  }

  /// Texts of one word each, which a model can only learn by heart.
  fs::path write_texts(int first, int last) const {
    std::string table = "label,text\n";
    for (int row = first; row < last; ++row)
      table += fmt::format("{},word{}\n", row * 7 % 5 % 2, row);
    return folder.write("texts.csv", table);
  }

  const TemporaryFolder folder;
  const fs::path file = folder / "model.pt";
  const Flags load{"--load", file, "--epochs", "0"};
  const Flags tiny_text{"--width", "8", "--feedforward", "8", "--heads", "2", "--layers", "1"};
};

TEST_F(SavedModels, NeedNoFlagAgainAndRefuseAnother) {
  struct Case {
    Program program;
    Flags data, model, other;
    const char *trained, *loaded;
  };
  const Case cases[] = {
      {examples::gcn::run,
       {"--nodes", "70"},
       {"--conv", "gat", "--heads", "2", "--hidden", "6", "--layers", "3", "--normalize", "none"},
       {"--normalize", "rows"},
       "test_accuracy",
       "test_accuracy"},
      {examples::gin::run,
       {"--graphs", "20"},
       {"--hidden", "4", "--layers", "2"},
       {"--layers", "3"},
       "train_accuracy",
       "train_accuracy"},
      {examples::sparse_cnn::run,
       {"--samples", "100"},
       {"--size", "8", "--recipe", "prunefl"},
       {"--recipe", "quick"},
       "accuracy_after",
       "accuracy_before"},
      {examples::runoff::run,
       {"--generated-basins", "2", "--generated-years", "1"},
       {"--hidden", "4", "--seq-length", "5", "--activation", "softplus", "--attributes", "none"},
       {"--seq-length", "6"},
       "median_nse",
       "median_nse"}};
  for (const auto& [program, data, model, other, trained, loaded] : cases) {
    SCOPED_TRACE(other[0]);
    const ExampleRun first =
        run_example(program, data + model + Flags{"--epochs", "2", "--save", file});
    const ExampleRun second = run_example(program, data + load);
    ASSERT_EQ(second.status, 0) << first.errors << second.errors;
    EXPECT_EQ(second.metric(loaded), first.metric(trained));
    EXPECT_TRUE(
        contains(run_example(program, data + load + other).errors, {"was trained with", other[0]}));
  }
}

TEST_F(SavedModels, ImageClassesAreMatchedByName) {
  const auto write_class = [&](const std::string& name, char shade) {
    for (int i = 0; i < 10; ++i) {
      folder.write(fmt::format("{}/{}.png", name, i), png_of({4, 1, 1, std::string(4, shade)}));
    }
  };
  write_class("all/black", 0);
  write_class("all/grey", 100);
  write_class("all/white", '\xFF');
  write_class("some/train/white", '\xFF');
  write_class("other/train/red", 0);
  const auto run = [&](const char* data, const Flags& flags) {
    return run_example(examples::sparse_cnn::run, Flags{"--data", folder / data} + flags);
  };
  const ExampleRun trained =
      run("all", {"--size", "4", "--epochs", "60", "--pruned-epochs", "0", "--save", file});
  EXPECT_TRUE(contains(trained.output, {"classes: black, grey, white"}));
  EXPECT_EQ(run("some", load).metric("accuracy_before"), 1);
  EXPECT_TRUE(contains(run("other", load).errors, {"\"red\"", "knows only"}));
}

TEST_F(SavedModels, GraphLabelsAreMatchedByValue) {
  const auto run = [&](int least_label, const Flags& flags) {
    std::string edges, graphs, labels, classes;
    for (int graph = 0; graph < 20; ++graph) {
      const int label = least_label + graph % (3 - least_label);
      edges += fmt::format("{}, {}\n", 2 * graph + 1, 2 * graph + 2);
      graphs += fmt::format("{0}\n{0}\n", graph + 1);
      labels += fmt::format("{0}\n{0}\n", label);
      classes += fmt::format("{}\n", label);
    }
    folder.write("T_graph_indicator.txt", graphs);
    folder.write("T_node_labels.txt", labels);
    folder.write("T_graph_labels.txt", classes);
    return run_example(examples::gin::run, Flags{"--data", folder.write("T_A.txt", edges)} + flags);
  };
  ASSERT_EQ(run(0, {"--layers", "1", "--epochs", "60", "--save", file}).metric("train_accuracy"),
            1);
  EXPECT_EQ(run(1, load).metric("train_accuracy"), 1);
}

TEST_F(SavedModels, WhetherATextIsHeldOutDependsOnItAlone) {
  const auto held_out = [&](int first, int last) {
    const ExampleRun run =
        run_example(examples::text::run,
                    tiny_text + Flags{"--data", write_texts(first, last), "--epochs", "0"});
    int texts = 0;
    for (const auto& each : run.json["metrics"]["classes"]) texts += each["texts"].get<int>();
    return texts;
  };
  const int of_all = held_out(0, 1000);
  EXPECT_NEAR(of_all, 100, 30);
  for (const int middle : {205, 415, 625})
    EXPECT_EQ(held_out(0, middle) + held_out(middle, 1000), of_all);
}

TEST_F(SavedModels, NoTextThatWasTrainedOnIsScoredAsHeldOut) {
  const Flags data{"--data", write_texts(0, 50)};
  ASSERT_EQ(
      run_example(examples::text::run, tiny_text + data + Flags{"--test", data[1], "--save", file})
          .status,
      0);
  EXPECT_TRUE(
      contains(run_example(examples::text::run, data + load).errors, {"trained on all", "--test"}));
}

TEST_F(SavedModels, ACheckpointRefusesOtherData) {
  const Flags flags = tiny_text + Flags{"--data", write_texts(0, 50), "--resume", folder / "run"};
  ASSERT_EQ(run_example(examples::text::run, flags + Flags{"--epochs", "1"}).status, 0);
  std::string table = read_file(folder / "texts.csv");
  for (std::size_t at = 0; (at = table.find("\n0,", at)) < 200;) table[++at] = '1';
  folder.write("texts.csv", table);
  EXPECT_TRUE(contains(run_example(examples::text::run, flags).errors, {"other data"}));
}

TEST_F(SavedModels, AnErrorNamesTheFlagAndNotTheLibrarysOption) {
  const std::string latin = folder.write("latin.csv", "label,text\n0,caf\xE9\n1,th\xE9\n");
  const Flags flags =
      tiny_text + Flags{"--data", write_texts(0, 50), "--test", latin, "--test-labels",
                        "same",   "--epochs",         "0"};
  EXPECT_TRUE(
      contains(run_example(examples::text::run, {"--data", latin}).errors, {"set --encoding,"}));
  EXPECT_TRUE(contains(run_example(examples::text::run, flags).errors, {"set --test-encoding,"}));
  EXPECT_EQ(run_example(examples::text::run, flags + Flags{"--encoding", "windows-1252"}).status,
            0);
  const std::string gap = folder.write("gap.csv", "label,text\na,b c\nNA,d e\n");
  EXPECT_TRUE(
      run_example(examples::text::run, {"--data", gap}).errors.ends_with("remove the row.\n"));
}

// fixtures/make_released.py wrote these with the programs of commit b1c7a72.
TEST_F(SavedModels, OfTheFirstReleaseScoreAndResumeAsTheyDid) {
  const std::map<std::string, Program> programs{{"gcn", examples::gcn::run},
                                                {"gin", examples::gin::run},
                                                {"runoff", examples::runoff::run},
                                                {"sparse_cnn", examples::sparse_cnn::run},
                                                {"text", examples::text::run}};
  fs::copy(fixture_path("released"), folder.path(), fs::copy_options::recursive);
  const auto runs = nlohmann::json::parse(read_file(folder / "runs.json"));
  ASSERT_EQ(runs.size(), programs.size());
  for (const auto& [name, program] : programs) {
    SCOPED_TRACE(name);
    const auto expect = [&](const nlohmann::json& expected, const Flags& more) {
      const ExampleRun run = run_example(program, runs[name]["flags"].get<Flags>() + more);
      ASSERT_EQ(run.status, 0) << run.errors;
      for (const auto& metric : expected.items()) {
        EXPECT_NEAR(run.metric(metric.key()), metric.value(), 1e-3) << metric.key();
      }
    };
    expect(runs[name]["loaded"], {"--load", folder / name / "weights", "--epochs", "0"});
    if (!runs[name].contains("resumed")) continue;
    const std::string log = read_file(folder / name / "metrics.csv");
    expect(runs[name]["resumed"],
           {"--resume", folder / name, "--log", folder / name, "--epochs", "3"});
    EXPECT_TRUE(read_file(folder / name / "metrics.csv").starts_with(log));
  }
}

}  // namespace
}  // namespace reprise::test
