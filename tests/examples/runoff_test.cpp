// The runoff program, as its users run it.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "examples/example_run.h"
#include "reprise/data/csv.h"
#include "reprise/data/date.h"
#include "runoff/support/program.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

namespace fs = std::filesystem;
using Keys = std::map<std::string, std::string>;

ExampleRun runoff(const Flags& flags) { return run_example(examples::runoff::run, flags); }

/// Two sites over 40 days, and a configuration that is small enough for the emulator.
class Runoff : public testing::Test {
 protected:
  Runoff() {
    create_directory(folder_ / "sites");
    folder_.write("sites/attributes.csv", "gauge_id,gain,name\n01,1,Mill\nb.2,2,Beck\n");
    write_site("01", 1);
    write_site("b.2", 2);
  }

  /// The flow follows the rain of the day before, and has a gap.
  void write_site(const std::string& id, int gain) const {
    const auto rain = [](int day) { return (day + 1) * (day + 1) % 7; };
    std::string text = "date,rain,sun,flow\n";
    for (int day = 0; day < 40; ++day) {
      text += fmt::format("{},{},{},{}\n", to_string(data::Date() + day), rain(day), day % 3,
                          day % 31 == 5 ? "" : std::to_string(gain * rain(day - 1)));
    }
    folder_.write("sites/" + id + ".csv", text);
  }

  /// `changes` replaces keys of the configuration or adds them.
  ExampleRun run(Keys changes = {}, const Flags& flags = {}) const {
    changes.insert({{"data_dir", folder_ / "sites"},
                    {"run_dir", folder_ / "runs"},
                    {"dynamic_inputs", "\n- rain\n- sun"},
                    {"target_variables", "[flow]"},
                    {"static_attributes", "gain"},
                    {"train_start_date", "'03/01/1970'"},
                    {"train_end_date", "\"24/01/1970\""},
                    {"validation_start_date", "25/01/1970"},
                    {"validation_end_date", "30/01/1970"},
                    {"test_start_date", "31/01/1970"},
                    {"test_end_date", "09/02/1970"},
                    {"hidden_size", "8  # A comment."},
                    {"seq_length", "3"},
                    {"predict_last_n", "1"},
                    {"optimizer", "Adam"},
                    {"loss", "NSE"},
                    {"learning_rate", "5e-2"},
                    {"batch_size", "16"},
                    {"epochs", "2"},
                    {"seed", "1"}});
    std::string text;
    for (const auto& [key, value] : changes) text += fmt::format("{}: {}\n", key, value);
    return runoff(Flags{"--config", folder_.write("run.yml", text)} + flags);
  }

  ExampleRun succeed(const Keys& changes = {}, const Flags& flags = {}) const {
    ExampleRun result = run(changes, flags);
    EXPECT_EQ(result.status, 0) << result.errors;
    return result;
  }

  testing::AssertionResult refuses(const Keys& changes,
                                   std::initializer_list<std::string_view> parts,
                                   const Flags& flags = {}) const {
    const ExampleRun result = run(changes, flags);
    if (result.status != 1) return testing::AssertionFailure() << "status " << result.status;
    return contains(result.errors, parts);
  }

  TemporaryFolder folder_;
};

/// For what no device affects.
class RunoffOnCpu : public Runoff {
  void SetUp() override {
    if (test_device().is_cuda()) GTEST_SKIP() << "No device affects it.";
  }
};

TEST_F(Runoff, AsksWhatANegativeFlowMeans) {
  std::string text = read_file(folder_ / "sites/01.csv");
  folder_.write("sites/01.csv", text.insert(text.find(",\n") + 1, "-999.9"));
  EXPECT_TRUE(contains(run().errors, {"basin 01", "1970-01-06", "--gap-values=-999.9"}));
  EXPECT_EQ(run({}, {"--gap-values=-999.9"}).status, 0);
  EXPECT_EQ(run({}, {"--gap-values=none"}).status, 0);
}

TEST_F(Runoff, WritesScoresPredictionsHydrographsAndWeights) {
  const ExampleRun result = succeed(
      {{"validate_every", "2"}, {"metrics", "[nse, RMSE, FHV]"}, {"experiment_name", "trial"}});
  EXPECT_TRUE(contains(result.output, {banner(test_device()), "42 windows in 2 basins", "FHV",
                                       "validation median NSE", "ms a step"}));
  EXPECT_EQ(result.json["timing"]["replayed_steps"], 3);  // The short batches too.
  const fs::path output = result.json["config"]["output"].get<std::string>();
  EXPECT_TRUE(contains(output.string(), {"runs/trial_"}));
  for (const char* file : {"validation_metrics.csv", "hydrographs/b.2.svg",
                           "model_epoch001.safetensors", "model_epoch002.safetensors"}) {
    EXPECT_TRUE(exists(output / file)) << file;
  }

  const nlohmann::json& basins = result.json["metrics"]["basins"];
  const double first = basins.at("01").at("nse"), second = basins.at("b.2").at("nse");
  EXPECT_DOUBLE_EQ(result.metric("median_nse"), (first + second) / 2);
  EXPECT_TRUE(contains(read_file(output / "test_metrics.csv"),
                       {"basin,NSE,KGE,RMSE,FHV\n", fmt::format("\n01,{},", first)}));
  EXPECT_TRUE(contains(read_file(output / "test_predictions.csv"),
                       {"basin,date,observed,simulated\n01,1970-01-31,4,", "\nb.2,1970-02-06,,"}));
}

TEST_F(Runoff, HasTheCpusLosses) {
  const Keys keys = {
      {"predict_last_n", "2"}, {"output_dropout", "0.2"}, {"clip_gradient_norm", "1"}};
  const ExampleRun here = succeed(keys, {"--workers", "2"});
  const ExampleRun cpu = succeed(keys, {"--device", "cpu", "--eager", "--workers", "0"});
  EXPECT_NEAR(here.metric("last_loss"), cpu.metric("last_loss"), 1e-5);
  EXPECT_NEAR(here.metric("median_nse"), cpu.metric("median_nse"), 1e-4);
}

TEST_F(Runoff, EvaluatesWhatItSavedWithoutTheTrainingData) {
  const std::string weights = folder_ / "runoff.safetensors";
  const ExampleRun trained = succeed({}, {"--max-steps", "2", "--save", weights});
  const Flags load = {"--epochs", "0", "--load", weights};
  const Keys elsewhere = {{"train_start_date", ""},
                          {"train_end_date", ""},
                          {"test_basin_file", folder_.write("one.txt", "b.2")}};
  EXPECT_NEAR(succeed(elsewhere, load).metric("median_nse"),
              trained.json["metrics"]["basins"]["b.2"]["nse"].get<double>(), 1e-5);

  EXPECT_EQ(succeed({{"dynamic_inputs", "[sun, rain]"}}, load).metric("median_nse"),
            trained.metric("median_nse"));
  EXPECT_TRUE(refuses({{"dynamic_inputs", "[sun]"}}, {"rain"}, load));
  EXPECT_TRUE(refuses({{"hidden_size", "4"}}, {weights, "--hidden 8"}, load));
}

TEST_F(RunoffOnCpu, LearnsWithEachLoss) {
  for (const char* loss : {"NSE", "mse", "RMSE"}) {
    const Keys keys = {{"loss", loss}, {"epochs", "60"}, {"save_weights_every", "0"}};
    EXPECT_GT(succeed(keys).metric("median_nse"), 0.8) << loss;
  }
}

TEST_F(RunoffOnCpu, LetsFlagsOverrideTheFile) {
  const ExampleRun result = succeed({{"loss", "UMALLoss"}, {"learning_rate", "{0: 1, 2: 9}"}},
                                    {"--loss", "mse", "--lr", "0.05", "--hidden", "5"});
  EXPECT_EQ(result.json["config"]["batch_size"], 16);
  EXPECT_EQ(result.metric("last_loss"),
            succeed({{"loss", "MSE"}, {"hidden_size", "5"}}).metric("last_loss"));
}

TEST_F(RunoffOnCpu, CountsEpochsFromOneInTheSchedule) {
  EXPECT_EQ(succeed({{"learning_rate", "\n  0: 9\n  1: 5e-2\n  2: 0"}}).metric("median_nse"),
            succeed({{"epochs", "1"}}).metric("median_nse"));
}

TEST_F(RunoffOnCpu, CapsTheStepsOfAnEpoch) {
  const ExampleRun result = succeed({{"max_updates_per_epoch", "2"}, {"epochs", "3"}});
  EXPECT_EQ(result.json["timing"]["steps"], 6 - 3);  // Less the warm-up.
}

TEST_F(RunoffOnCpu, AcceptsKeysThatChangeNoResult) {
  const ExampleRun plain = succeed({{"output_dropout", "0.5"}});
  const ExampleRun busy = succeed({{"output_dropout", "0.5"},
                                   {"validate_every", "1"},
                                   {"validate_n_random_basins", "1"},
                                   {"log_tensorboard", "True"},
                                   {"num_workers", "8"},
                                   {"use_basin_id_encoding", "False"},
                                   {"lagged_features", ""},
                                   {"checkpoint_path", "None"},
                                   {"regularization", "[]"}});
  EXPECT_EQ(busy.metric("median_nse"), plain.metric("median_nse"));
}

TEST_F(RunoffOnCpu, ASavedModelKnowsItsWindowAndActivation) {
  const Flags data{"--data", folder_ / "sites"};
  const Flags load = data + Flags{"--load", folder_ / "weights", "--epochs", "0"};
  const ExampleRun trained =
      runoff(data + Flags{"--hidden", "4", "--seq-length", "3", "--activation", "softplus",
                          "--save", folder_ / "weights"});
  EXPECT_EQ(runoff(load).metric("median_nse"), trained.metric("median_nse"));
  EXPECT_TRUE(
      contains(runoff(load + Flags{"--activation", "relu"}).errors, {"--activation softplus"}));
}

TEST_F(RunoffOnCpu, AnEvaluationAcceptsKeysThatChangeOnlyTraining) {
  EXPECT_TRUE(refuses({{"target_noise_std", "0.1"}}, {"target_noise_std", "not supported"}));
  EXPECT_EQ(run({{"target_noise_std", "0.1"}}, {"--epochs", "0"}).status, 0);
}

TEST_F(RunoffOnCpu, RefusesByNameWhatItCannotDo) {
  EXPECT_TRUE(refuses({{"use_basin_id_encoding", "True"}}, {"run.yml:", "use_basin_id_encoding"}));
  EXPECT_TRUE(refuses({{"model", "mtslstm"}}, {"model", "mtslstm", "cudalstm"}));
  EXPECT_TRUE(refuses({{"hiden_size", "8"}}, {"hiden_size", "no such key"}));
  EXPECT_TRUE(refuses({{"hidden_size", ""}}, {"hidden_size", "--hidden"}));
  EXPECT_TRUE(refuses({{"batch_size", "0,5"}}, {"run.yml:1: batch_size", "\"0,5\""}));
  EXPECT_TRUE(refuses({{"seed", "1\nseed: 2"}}, {"seed", "already"}));
  EXPECT_TRUE(refuses({{"seed", "[1"}}, {"run.yml:", "not YAML"}));
  EXPECT_TRUE(
      refuses({{"target_loss_weights", "[1, 2]"}}, {"target_loss_weights", "one for each"}));
  EXPECT_TRUE(refuses({{"dynamic_inputs", "[rain, flow]"}}, {"\"flow\"", "twice"}));
  EXPECT_TRUE(refuses({{"learning_rate", "{5: 1e-3}"}}, {"learning_rate", "epoch 0"}));
  EXPECT_TRUE(refuses({{"predict_last_n", "4"}}, {"predict_last_n", "seq_length"}));
  EXPECT_TRUE(refuses({{"metrics", "[NES]"}}, {"metrics", "nes"}));
}

TEST_F(RunoffOnCpu, ReadsItsConfigurationAsEditorsSaveIt) {
  const double expected = succeed().metric("median_nse");
  std::string text = "# A run.\n" + read_file(folder_ / "run.yml");
  std::ranges::replace(text, '\n', '\r');
  const ExampleRun result = runoff({"--config", folder_.write("\u00E9t\u00E9.yml", text)});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_EQ(result.metric("median_nse"), expected);

  EXPECT_TRUE(refuses({{"batch_size", "\n\t0: 1"}}, {"Line 2 is indented with a tab"}));
  EXPECT_TRUE(refuses({{"batch_size", "1\nepochs:\u00A01"}}, {"Line 2 has a no-break space"}));
}

TEST_F(RunoffOnCpu, NamesAColumnThatIsEmptyThroughout) {
  const auto errors_for = [&](const char* rows) {
    const fs::path file = folder_.write("mill.csv", std::string("date,rain,snow,flow\n") + rows);
    return runoff({"--data", file, "--seq-length", "1"}).errors;
  };
  EXPECT_TRUE(contains(errors_for("2001-01-01,1,,2\n2001-01-02,3,,4\n"), {"\"snow\"", "--inputs"}));
  EXPECT_TRUE(contains(errors_for("2001-01-01,1,2,\n2001-01-02,3,4,\n"), {"\"flow\"", "no value"}));
}

TEST_F(RunoffOnCpu, ChecksEveryPeriodBeforeItTrains) {
  EXPECT_TRUE(refuses({{"train_end_date", "01/24/1970"}}, {"train_end_date", "DD/MM/YYYY"}));
  EXPECT_TRUE(refuses({{"test_end_date", ""}}, {"test_end_date", "--test-end"}));
  EXPECT_TRUE(refuses({{"test_end_date", "01/01/1970"}}, {"test period", "before it starts"}));
  EXPECT_TRUE(refuses({{"test_start_date", "01/01/1980"}, {"test_end_date", "01/01/1981"}},
                      {"test period", "1980-01-01"}));
  EXPECT_FALSE(exists(folder_ / "runs"));
}

TEST_F(RunoffOnCpu, ChoosesColumnsAndPeriodsWithoutAConfiguration) {
  const ExampleRun result = runoff({"--data", folder_ / "sites", "--seq-length", "1"});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_TRUE(
      contains(result.output,
               {"flow from rain, sun, and the attributes gain", "train: 1970-01-01 to 1970-01-24",
                "validation: 1970-01-25 to 1970-01-30", "test: 1970-01-31 to 1970-02-09"}));
  EXPECT_EQ(result.json["config"]["generated_data"], false);
}

TEST_F(RunoffOnCpu, LabelsGeneratedData) {
  const ExampleRun result = runoff({"--generated-basins", "3", "--generated-years", "2", "--hidden",
                                    "8", "--seq-length", "20", "--batch-size", "32"});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_TRUE(contains(result.output, {"generated basins", "generated_03"}));
  EXPECT_EQ(result.json["config"]["generated_data"], true);
  EXPECT_LT(result.metric("last_loss"), 0.9 * result.metric("first_loss"));
}

TEST_F(RunoffOnCpu, EvaluatesAFinishedRunWithItsScalerAndLastWeights) {
  create_directories(folder_ / "done/train_data");
  const ExampleRun trained = succeed({}, {"--save", folder_ / "trained.pt"});
  std::string config = read_file(folder_ / "run.yml") + "device: cuda:7\n";
  config.erase(config.find(folder_.path()), folder_.path().string().size() + 1);  // Of data_dir.
  folder_.write("done/config.yml", config);
  const Flags flags{"--run-dir", folder_ / "done", "--epochs", "0"};
  EXPECT_TRUE(contains(runoff(flags).errors, {"no model_epochNNN.pt"}));

  TensorMap weights = load_tensors(folder_ / "trained.pt");
  std::string scaler;
  for (const int i : {0, 1}) {
    const auto of = [&](const char* name) { return weights.at(name)[i].item(); };
    scaler += fmt::format(
        "attribute_{}:\n  gain: {}\nxarray_feature_{}:\n  data_vars:\n    flow: {{data: {}}}\n"
        "    rain: {{data: {}}}\n    sun: {{data: {}}}\n",
        i == 0 ? "means" : "stds", of("scaler.attributes.0.gain"), i == 0 ? "center" : "scale",
        of("scaler.target.flow"), of("scaler.inputs.0.rain"), of("scaler.inputs.1.sun"));
  }
  folder_.write("done/train_data/train_data_scaler.yml", scaler);
  std::erase_if(weights, [](const auto& entry) {
    return entry.first.starts_with("scaler.") || entry.first.starts_with("settings.");
  });
  save_tensors(weights, folder_ / "done/model_epoch1000.pt");
  folder_.write("done/model_epoch999.pt", "earlier weights");

  const ExampleRun result = runoff(flags + Flags{"--basins", folder_.write("one.txt", "b.2\n")});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_EQ(result.json["metrics"]["basins"].size(), 1U);
  EXPECT_NEAR(result.metric("median_nse"), trained.json["metrics"]["basins"]["b.2"]["nse"], 1e-6);
  EXPECT_TRUE(contains(
      runoff(flags + Flags{"--inputs", "rain", "--target", "sun", "--attributes", "none"}).errors,
      {"model_epoch1000.pt", "lstm.weight_ih_l0"}));
}

TEST_F(RunoffOnCpu, ARunWithoutASeedKeepsOneWhenItResumes) {
  const auto seed_in = [&](const char* name) {
    return succeed({{"seed", ""}}, {"--resume", folder_ / name}).json["config"]["seed"];
  };
  EXPECT_EQ(seed_in("first"), seed_in("first/"));
}

TEST_F(RunoffOnCpu, ScoresARunOfNeuralHydrologyAsItDoes) {
  REPRISE_SKIP_WITHOUT_DATA("camels_us/trained");
  const fs::path trained = data_path("camels_us/trained");
  const ExampleRun result = runoff({"--run-dir", trained, "--epochs", "0", "--basins",
                                    folder_.write("two.txt", "06221400\n10259000\n")});
  ASSERT_EQ(result.status, 0) << result.errors;

  const nlohmann::json& basins = result.json["metrics"]["basins"];
  int compared = 0;
  for (data::CsvReader expected(trained / "test_metrics.csv"); expected.next();) {
    const auto scores = basins.find(expected.text(0));
    if (scores == basins.end()) continue;
    EXPECT_NEAR(scores->at("nse").get<double>(), expected.number(1), 1e-5);
    EXPECT_NEAR(scores->at("kge").get<double>(), expected.number(2), 1e-5);
    ++compared;
  }
  EXPECT_EQ(compared, 2);
}

TEST_F(Runoff, LeavesARunFolderThatOpensAfterAMove) {
  for (const std::string model : {"gru", "ealstm"}) {
    const ExampleRun trained =
        succeed({{"model", model}, {"dynamic_inputs", "rain"}, {"target_variables", "[flow, sun]"}},
                {"--output", folder_ / "first"});
    fs::rename(folder_ / "first", folder_ / model);
    const ExampleRun opened = runoff({"--run-dir", folder_ / model, "--epochs", "0"});
    ASSERT_EQ(opened.status, 0) << opened.errors;
    EXPECT_EQ(opened.json["metrics"]["basins"], trained.json["metrics"]["basins"]);
    EXPECT_TRUE(contains(read_file(folder_ / model / "test_metrics.csv"),
                         {"basin,flow_NSE,flow_KGE,sun_NSE,sun_KGE"}));
  }
}

TEST_F(Runoff, ReplacesNoConfigurationOfAnothers) {
  create_directory(folder_ / "out");
  const fs::path theirs = folder_.write("out/config.yml", "mine: 1\n");
  succeed({}, {"--output", folder_ / "out"});
  EXPECT_EQ(read_file(theirs), "mine: 1\n");
}

TEST_F(Runoff, FineTunesOnlyTheModulesNamedAndSimulatesWithoutAGauge) {
  succeed({}, {"--output", folder_ / "base"});
  const fs::path config = folder_.write(
      "tune.yml", fmt::format("base_run_dir: {}\nfinetune_modules: [head]\nepochs: 1\n",
                              (folder_ / "base").string()));
  const ExampleRun tuned = runoff({"--config", config, "--output", folder_ / "tuned"});
  ASSERT_EQ(tuned.status, 0) << tuned.errors;
  const TensorMap before = load_tensors(folder_ / "base/model_epoch002.pt");
  for (const auto& [name, x] : load_tensors(folder_ / "tuned/model_epoch001.pt")) {
    EXPECT_EQ(static_cast<bool>(same_bits(x, before.at(name))), name.starts_with("lstm.")) << name;
  }

  create_directory(folder_ / "new");
  folder_.write("new/attributes.csv", "gauge_id,gain\nc,1\nd,\n");
  for (const char* file : {"new/c.csv", "new/d.csv"}) {
    folder_.write(file, "date,sun,rain\n2001-01-01,0,1\n2001-01-02,1,4\n2001-01-03,2,2\n");
  }
  const ExampleRun predicted =
      runoff({"--load", folder_ / "tuned/model_epoch001.pt", "--predict-on", folder_ / "new",
              "--predictions", folder_ / "flows.csv"});
  ASSERT_EQ(predicted.status, 0) << predicted.errors;
  EXPECT_EQ(predicted.metric("predicted_rows"), 1);
  EXPECT_TRUE(contains(read_file(folder_ / "flows.csv"),
                       {"c,2001-01-02,,,no 3 days", "d,2001-01-03,,,the attribute gain"}));
}

TEST_F(Runoff, LowersItsRateAndStopsWhenTheLossStalls) {
  const ExampleRun stalled = succeed({{"learning_rate", "1e-8"},
                                      {"epochs", "9"},
                                      {"validate_every", "1"},
                                      {"early_stopping", "True"},
                                      {"patience_early_stopping", "2"},
                                      {"minimum_epochs_before_early_stopping", "1"},
                                      {"dynamic_learning_rate", "True"},
                                      {"patience_dynamic_learning_rate", "1"},
                                      {"factor_dynamic_learning_rate", "0.5"}},
                                     {"--output", folder_ / "out"});
  EXPECT_EQ(stalled.metric("best_epoch"), 2);
  EXPECT_TRUE(contains(stalled.output, {"the rate falls to 5e-09"}));
  EXPECT_TRUE(exists(folder_ / "out/model_epoch004.pt") &&
              exists(folder_ / "out/model_epoch_best.pt"));
  EXPECT_FALSE(exists(folder_ / "out/model_epoch005.pt"));
}

}  // namespace
}  // namespace reprise::test
