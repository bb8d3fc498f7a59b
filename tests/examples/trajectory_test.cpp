// The trajectory program and its parts.
#include <algorithm>
#include <chrono>
#include <sstream>

#include "examples/example_run.h"
#include "support/files.h"
#include "support/testing.h"
#include "trajectory/model.h"
#include "trajectory/support/dataset.h"
#include "trajectory/support/metrics.h"
#include "trajectory/support/program.h"

namespace reprise::test {
namespace {

namespace fs = std::filesystem;
using namespace examples::trajectory;
using Lines = std::vector<std::string>;

ExampleRun trajectory(const Flags& flags) { return run_example(examples::trajectory::run, flags); }

/// The target drives north at 1 m a step. One car stands 3 m east of its last past position and is
/// first seen at step 18, and another has left by step 19.
Recording crossing() {
  Recording tracks = {{.id = "c", .role = Role::target}, {.id = "a"}, {.id = "b"}};
  for (int step = 0; step < kSteps; ++step) {
    tracks[0].at[step] = {100, 200. + step};
    tracks[1].at[step] = {103, 219};
    tracks[0].seen[step] = true;
    tracks[1].seen[step] = step >= kNow - 1;
    tracks[2].seen[step] = step < kNow;
  }
  return tracks;
}

class Trajectory : public testing::Test {
 protected:
  Trajectory() { write_recording(file, crossing()); }

  /// Writes the scene again, with the rows below its header changed.
  void rewrite(const std::function<void(Lines&)>& change) const {
    write_recording(file, crossing());
    std::istringstream input(read_file(file));
    std::string text;
    std::getline(input, text);
    Lines rows;
    for (std::string row; std::getline(input, row);) rows.push_back(row);
    change(rows);
    for (const std::string& row : rows) text += '\n' + row;
    folder.write("1.csv", text);
  }

  testing::AssertionResult refuses(const std::function<void(Lines&)>& change,
                                   std::string_view cause) const {
    rewrite(change);
    return throws([&] { read_recording(file); }, {"1.csv", cause});
  }

  TemporaryFolder folder;
  const fs::path file = folder / "1.csv";
};

TEST_F(Trajectory, PutsASceneInTheTargetsFrameWhateverTheOrderOfItsRows) {
  rewrite([](Lines& rows) { std::ranges::reverse(rows); });
  const Scene scene = make_scene(read_recording(file));
  ASSERT_EQ(scene.agents.x.shape(), Shape({2, 19, 3}));
  EXPECT_TRUE(is_close(scene.agents.x[0][0], {1, 0, 1}));
  EXPECT_TRUE(holds(slice(scene.agents.x[1], 0, 17), {0, 0, 0, 0, 0, 1}));
  EXPECT_TRUE(is_close(scene.agents.pos, {0, 0, 0, -3}));
  EXPECT_TRUE(holds(scene.agents.edge_index, {1, 0, 0, 1}));
  EXPECT_TRUE(holds(scene.agents.y[29], {0, 30}));
  EXPECT_TRUE(is_close(matmul(scene.agents.pos[1], scene.to_city), {3, 0}));
}

TEST_F(Trajectory, LosesNoPrecisionFarFromTheOrigin) {
  Recording tracks = crossing();
  tracks[1].at.fill({103.1, 219.1});
  for (Track& track : tracks) {
    for (Point& point : track.at) point = {point.x + 580'000.3, point.y + 4'470'000.3};
  }
  write_recording(file, tracks);
  EXPECT_TRUE(is_close(make_scene(read_recording(file)).agents.pos, {0, 0, 0.1, -3.1}));
}

TEST_F(Trajectory, RefusesTwoFilesForOneFlag) {
  const ExampleRun run = trajectory({"--data", "a", "--data", "b"});
  EXPECT_EQ(run.status, 2);
  EXPECT_TRUE(contains(run.errors, {"--data"}));
}

TEST_F(Trajectory, NamesTheFileAndTheCauseOfDamage) {
  const auto add = [](const char* row) { return [=](Lines& rows) { rows.emplace_back(row); }; };
  EXPECT_TRUE(refuses([](Lines& rows) { rows.resize(60); }, "cut short"));
  EXPECT_TRUE(refuses([](Lines& rows) { rows.resize(41); }, "test split"));
  EXPECT_TRUE(refuses([](Lines& rows) { rows.back().resize(20); }, "expected 6 fields"));
  EXPECT_TRUE(refuses([](Lines& rows) { rows.erase(rows.end() - 2); }, "no row at timestamp 50"));
  EXPECT_TRUE(refuses(add("315970000,d,AGENT,1,2,PIT"), "2 AGENT tracks"));
  EXPECT_TRUE(refuses(add("315970000,c,AGENT,1,2,PIT"), "another place"));
  EXPECT_TRUE(refuses(add("315970000,a,AV,1,2,PIT"), "was OTHERS and is now AV"));
  EXPECT_TRUE(refuses(add("315970000,d,BUS,1,2,PIT"), "\"BUS\""));
  EXPECT_TRUE(refuses(add("315970000,d,AV,nan,2,PIT"), "a number in column \"X\""));
  EXPECT_TRUE(refuses(add("315970000,d,AV,1e30,2,PIT"), "beyond"));
  EXPECT_TRUE(refuses(add("1,d,AV,1,2,PIT"), "more than 50"));
  folder.write("1.csv", "");
  EXPECT_TRUE(throws([&] { read_recording(file); }, {"1.csv", "empty"}));
}

TEST_F(Trajectory, ReadsItsDiskCacheUntilTheSourceChangesOrTheEntryIsDamaged) {
  const TemporaryFolder cache;
  const auto east = [&] {
    return -Scenes(folder.path(), {.cache = cache.path()})[0].agents.pos[1][1].item();
  };
  const auto move_to = [&](float x, fs::file_time_type time) {
    Recording tracks = crossing();
    tracks[1].at.fill({x, 219});
    write_recording(file, tracks);
    fs::last_write_time(file, time);
  };
  const fs::file_time_type written = fs::last_write_time(file);
  EXPECT_EQ(east(), 3);
  move_to(104, written);  // With the same size and time, only the cache can still say 3.
  EXPECT_EQ(east(), 3);
  move_to(105, written + std::chrono::seconds(1));
  EXPECT_EQ(east(), 5);
  move_to(106.5, written + std::chrono::seconds(1));
  EXPECT_EQ(east(), 6.5);

  move_to(107.5, written + std::chrono::seconds(1));
  const fs::path entry = fs::directory_iterator(cache.path())->path() / "1.csv.scene";
  std::string bytes = read_file(entry);
  bytes.back() ^= 1;
  cache.write(fs::relative(entry, cache.path()), bytes);
  EXPECT_EQ(east(), 7.5);
}

TEST_F(Trajectory, ScoresTheModeThatEndsClosest) {
  // Mode 0 is nearer on average, but mode 1 at the end.
  const Tensor paths = floats({0, 0, 0, 3, 6, 8, 0, 2.5}, {1, 2, 2, 2});
  Score score;
  score.add(best_errors(paths, filled({1, 2, 2}, 0)));
  EXPECT_EQ(score.min_ade(), 6.25);
  EXPECT_EQ(score.min_fde(), 2.5);
  EXPECT_EQ(score.miss_rate(), 1);
}

TEST_F(Trajectory, TakesTheCpusStep) {
  const std::vector scenes = {make_scene(read_recording(file))};
  const auto step_on = [&](Device device) {
    manual_seed(1);
    Model model;
    Batch batch = collate(scenes);
    // Two steps of the past are enough, and spare the emulator.
    batch.agents.x = slice(batch.agents.x, 1, kNow - 2);
    nn::move_to(model, device);
    nn::move_to(batch, device);
    nn::Adam adam = make_optimizer(model);
    const double before =
        train_step(model, adam, batch, Phase::first, InitialState::zero).loss.item();
    const Tensor after = train_step(model, adam, batch, Phase::first, InitialState::zero).loss;
    EXPECT_LT(after.item(), before);
    return after;
  };
  EXPECT_TRUE(is_close(step_on(test_device()), step_on(Device::cpu()), {.relative = 1e-3}));
}

/// The model has half a million parameters, and an LSTM of 19 steps.
class WholeTrajectory : public Trajectory {
  void SetUp() override {
    if (is_emulated()) GTEST_SKIP() << "It is too long for the emulator.";
  }
};

TEST_F(WholeTrajectory, EachPhaseTrainsItsOwnPart) {
  const auto state_after = [&](const std::string& epochs) {
    const std::string weights = folder / "weights.safetensors";
    const ExampleRun run = trajectory({"--scenes", "4", "--phase-epochs", "4", "--epochs", epochs,
                                       "--deterministic", "--save", weights});
    EXPECT_EQ(run.status, 0) << run.errors;
    EXPECT_TRUE(contains(run.output, {"514920 parameters"}));
    return load_tensors(weights);
  };
  const TensorMap initial = state_after("0"), first = state_after("4"), second = state_after("8");
  for (const auto& [name, value] : first) {
    const bool is_later_decoder =
        name.starts_with("decoder") && !name.starts_with("decoder_residual.output.0");
    EXPECT_EQ(static_cast<bool>(same_bits(value, initial.at(name))), is_later_decoder) << name;
    if (!is_later_decoder) {
      EXPECT_TRUE(same_bits(value, second.at(name))) << name;
    }
  }
  const std::string head = "decoder_residual.output.3.output_fc.weight";
  EXPECT_FALSE(same_bits(first.at(head), second.at(head)));
}

TEST_F(WholeTrajectory, LearnsFromFilesAndDrawsSixPredictions) {
  const std::string scenes = folder / "train", svg = folder / "scene.svg";
  ASSERT_EQ(trajectory({"--write-scenes", scenes, "--scenes", "4"}).status, 0);
  const ExampleRun run = trajectory({"--data", folder.path(), "--epochs", "25", "--svg", svg});
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_LT(run.metric("last_loss"), 0.8 * run.metric("first_loss"));
  EXPECT_LE(run.metric("min_fde_6"), run.metric("min_fde_1"));
  EXPECT_EQ(run.json["timing"]["replayed_steps"], 22);
  const std::string picture = read_file(svg);
  int predictions = 0;
  for (std::size_t at = 0; (at = picture.find("class=\"prediction\"", at + 1)) != picture.npos;) {
    ++predictions;
  }
  EXPECT_EQ(predictions, 6);
  EXPECT_TRUE(contains(trajectory({"--write-scenes", scenes}).errors, {"not empty"}));
}

TEST_F(WholeTrajectory, StopsAtADamagedSceneOrSkipsAndCountsIt) {
  folder.write("2.csv", "TIMESTAMP,X\n1,2\n");
  const Flags flags = {"--data", folder.path(), "--epochs", "2", "--batch-size", "1"};
  const ExampleRun stopped = trajectory(flags);
  EXPECT_EQ(stopped.status, 1);
  EXPECT_TRUE(contains(stopped.errors, {"2.csv", "TRACK_ID", "--skip-damaged"}));

  const ExampleRun run = trajectory(flags + Flags{"--skip-damaged", "--memory-cache-mb", "0"});
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_EQ(run.metric("skipped_scenes"), 1);
  EXPECT_EQ(run.metric("scored_scenes"), 1);
  EXPECT_TRUE(contains(run.output, {"2.csv"}));
}

TEST_F(WholeTrajectory, GivesPyTorchsFiguresWithItsWeightsOnRealScenes) {
  REPRISE_SKIP_WITHOUT_DATA("argoverse/val/data");
  REPRISE_SKIP_WITHOUT_DATA("crat_pred/epoch71.safetensors");
  const ExampleRun run =
      trajectory({"--data", data_path("argoverse/val/data"), "--load",
                  data_path("crat_pred/epoch71.safetensors"), "--epochs", "0", "--zero-state"});
  ASSERT_EQ(run.status, 0) << run.errors;
  if (run.metric("scored_scenes") != 128) GTEST_SKIP() << "The figures are of 128 sample scenes.";
  for (const auto& [name, expected] : {std::pair{"min_ade_1", 1.5111},
                                       {"min_fde_1", 3.2709},
                                       {"miss_rate_1", 0.5391},
                                       {"min_ade_6", 0.8928},
                                       {"min_fde_6", 1.5788},
                                       {"miss_rate_6", 0.1875}}) {
    EXPECT_NEAR(run.metric(name), expected, 1e-3) << name;
  }
}

TEST_F(WholeTrajectory, ReadsTheSameWeightsFromTheLightningFile) {
  REPRISE_SKIP_WITHOUT_DATA("crat_pred/epoch71.ckpt");
  REPRISE_SKIP_WITHOUT_DATA("crat_pred/epoch71.safetensors");
  const auto metrics_with = [](const char* name) {
    return trajectory({"--scenes", "4", "--epochs", "0", "--load", data_path("crat_pred") / name})
        .json.at("metrics");
  };
  EXPECT_EQ(metrics_with("epoch71.ckpt"), metrics_with("epoch71.safetensors"));
}

}  // namespace
}  // namespace reprise::test
