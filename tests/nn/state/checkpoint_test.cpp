#include <sys/resource.h>

#include <csignal>

#include "nn/classifier.h"
#include "reprise/data/loader.h"
#include "support/files.h"

namespace reprise::test {
namespace {

struct Rows {
  static std::int64_t size() { return 4 * Classifier::kRows; }
  Tensor operator[](std::int64_t /*index*/) const { return randn({Classifier::kFeatures}); }
};

struct Notes {
  double best = 0;
  std::string name;
  std::vector<float> losses;
  REPRISE_FIELDS(best, name, losses)
};

/// Has one of everything that a checkpoint can hold.
struct Training : Classifier {
  explicit Training(std::int64_t batch_size = kRows)
      : loader(Rows{}, {.batch_size = batch_size, .shuffle = true, .device = test_device()}) {
    checkpoint.add_model("model", model).add("adam", adam).add("loader", loader);
    checkpoint.add("noise", generator).add("notes", notes).add("kept", kept);
  }

  void train(int steps) {
    loader.seek(loader.position());
    while (steps > 0) {
      for (const Tensor& x : loader) {
        notes.losses.push_back(compiled(x + randn({1}, {test_device(), &generator})).item());
        if (--steps == 0) break;
      }
    }
  }

  TensorMap outcome() const {
    TensorMap state = nn::state_dict(model);
    state["losses"] = tensor(notes.losses);
    return state;
  }

  data::Loader<Tensor> loader;
  Generator generator{5};
  Notes notes;
  TensorMap kept;
  nn::Checkpoint checkpoint;
  Compiled<std::function<Tensor(const Tensor&)>> compiled{
      [this](const Tensor& x) { return step(x); }, {}};
};

class Checkpoint : public testing::Test {
 protected:
  void SetUp() override { set_deterministic(true); }

  /// Saves `run`, and expects both a new run and that one, rewound, to go on as it did.
  void expect_exact_resume(const std::function<void()>& then = nullptr) {
    run.checkpoint.save(file);
    const std::string forms = to_string(nn::sparsity_report(run.model));
    run.train(5);
    const TensorMap expected = run.outcome();

    manual_seed(99);  // Which its loader takes, and must give up for the saved one.
    Training fresh;
    fresh.checkpoint.load(file);
    fresh.train(5);
    expect_same_bits(fresh.outcome(), expected);

    if (then) then();
    run.checkpoint.load(file);
    EXPECT_EQ(to_string(nn::sparsity_report(run.model)), forms);
    run.train(5);
    expect_same_bits(run.outcome(), expected);
  }

  /// Expects the load to fail with that message, and to change nothing.
  static void expect_refusal(Training& target, const std::filesystem::path& path,
                             std::initializer_list<std::string_view> parts) {
    const TensorMap before = target.outcome();
    const std::uint64_t draws = default_generator().state().draws;
    EXPECT_TRUE(throws([&] { target.checkpoint.load(path); }, parts));
    expect_same_bits(target.outcome(), before);
    EXPECT_EQ(target.adam.steps(), 0);
    EXPECT_EQ(default_generator().state().draws, draws);
  }

  Training run;
  const TemporaryFolder folder;
  const std::filesystem::path file = folder / "run.safetensors";
};

TEST_F(Checkpoint, ResumesBitForBitBeforeTheFirstStep) { expect_exact_resume(); }

TEST_F(Checkpoint, ResumesBitForBitInTheMiddleOfAnEpoch) {
  run.train(6);
  expect_exact_resume();
}

TEST_F(Checkpoint, RestoresMasks) {
  run.train(2);
  nn::prune(run.model, 0.5);
  run.train(1);
  expect_exact_resume([&] { nn::unprune(run.model); });
}

TEST_F(Checkpoint, TakesAwayMasksThatCameLater) {
  run.train(2);
  expect_exact_resume([&] { nn::prune(run.model, 0.5); });
}

TEST_F(Checkpoint, KeepsSparseStateThatWasMadeUnderAnEarlierMask) {
  run.train(1);
  nn::prune(run.model, 0.5);
  nn::to_sparse(run.model, {.always = true});
  run.train(2);
  nn::prune(run.model, 0.25);
  nn::to_sparse(run.model, {.always = true});
  expect_exact_resume();
  const TensorMap stored = load_tensors(file);
  EXPECT_EQ(stored.at("model/0.weight.pruned_values").numel(), 24);
  EXPECT_EQ(stored.at("adam/0.0.weight.exp_avg.pruned_values").numel(), 48);
}

TEST_F(Checkpoint, HoldsNumbersTextsAndTensors) {
  run.notes = {.best = 0.1, .name = "first", .losses = {1, 2}};
  run.kept["a/b"] = counting({2});
  run.checkpoint.save(file);
  Training other;
  other.checkpoint.load(file);
  EXPECT_EQ(other.notes.best, 0.1);
  EXPECT_EQ(other.notes.name, "first");
  EXPECT_EQ(other.notes.losses, (std::vector<float>{1, 2}));
  expect_same_bits(other.kept, run.kept);
  EXPECT_TRUE(throws([&] { other.checkpoint.add("kept", other.kept); }, {"two parts", "kept"}));
}

TEST_F(Checkpoint, RefusesANumberOfAnotherType) {
  std::vector<double> doubles{1, 2};
  std::int64_t count = 3;
  nn::Checkpoint().add("list", doubles).add("number", count).save(file);
  std::vector<float> floats;
  double same_size = 0;
  EXPECT_TRUE(
      throws([&] { nn::Checkpoint().add("list", floats).add("number", same_size).load(file); },
             {"list: it was saved as float64, and is now float32",
              "number: it was saved as int64, and is now float64"}));
}

TEST_F(Checkpoint, KeepsWhatIsFrozenAndTheRateThatWasSet) {
  run.train(2);
  run.adam.set_lr(1e-4);
  nn::freeze(run.model.get<nn::Linear>(0));
  expect_exact_resume([&] {
    run.adam.set_lr(0.5);
    nn::unfreeze(run.model);
  });
}

TEST_F(Checkpoint, AsksAgainForAScheduleThatWasSet) {
  const nn::Schedule schedule = nn::exponential_decay(0.1, 0.5);
  run.adam.set_lr(schedule);
  run.checkpoint.save(file);
  Training forgetful, before, after;
  before.adam.set_lr(schedule);
  for (Training* other : {&forgetful, &before, &after}) other->checkpoint.load(file);
  after.adam.set_lr(schedule);
  EXPECT_TRUE(throws([&] { forgetful.train(1); }, {"checkpoint", "Call set_lr"}));
  for (Training* other : {&before, &after}) {
    other->train(1);
    EXPECT_EQ(other->adam.lr(), schedule(1));
  }
}

TEST_F(Checkpoint, OneErrorListsAllThatDiffersAndNothingChanges) {
  run.train(2);
  int extra = 0;
  run.checkpoint.add("extra", extra).save(file);
  Training other(Classifier::kRows / 2);
  other.checkpoint.add("missing", extra);
  expect_refusal(other, file,
                 {"nothing was loaded", "loader: an epoch had 4 batches, and now has 8",
                  "extra: it is only in the file", "missing: it is not in the file"});
}

TEST_F(Checkpoint, RefusesAnotherModelAndAnotherOptimizer) {
  run.train(1);
  nn::Checkpoint().add_model("model", run.model).add("optimizer", run.adam).save(file);
  nn::Sequential model{nn::Linear(Classifier::kFeatures, 8), nn::Relu{}, nn::Relu{},
                       nn::Linear(8, 3)};
  nn::Sgd sgd(run.model, {.momentum = 0.9});
  EXPECT_TRUE(
      throws([&] { nn::Checkpoint().add_model("model", model).add("optimizer", sgd).load(file); },
             {"model: 0.bias is float32 [16]", "model: 3.weight",
              "optimizer: 0.0.weight.momentum_buffer"}));
}

TEST_F(Checkpoint, RefusesADamagedFile) {
  run.train(2);
  run.checkpoint.save(file);
  std::string bytes = read_file(file);
  Training other;
  expect_refusal(other, folder.write("half", bytes.substr(0, bytes.size() / 2)), {"cut short"});
  bytes[bytes.size() - 100] ^= 1;
  expect_refusal(other, folder.write("changed", bytes), {"damaged", "checksum"});
  TensorMap later = load_tensors(file);
  assign(later.at("reprise.checkpoint")[0], 3);
  save_tensors(later, file);
  expect_refusal(other, file, {"format version 3", "up to version 2"});
  nn::save(run.model, file);
  expect_refusal(other, file, {"not a checkpoint", "nn::load"});
}

TEST_F(Checkpoint, ASaveThatIsKilledMidwayLeavesTheEarlierOne) {
  if (test_device().is_cuda()) GTEST_SKIP() << "A child process cannot use the GPU.";
  set_num_threads(1);
  run.loader.seek({});  // So that no thread holds a lock at the fork.
  run.checkpoint.save(file);
  const std::string earlier = read_file(file);
  run.notes.best = 1;
  const auto save_until_killed = [&] {
    const rlimit half{earlier.size() / 2, earlier.size() / 2};
    setrlimit(RLIMIT_FSIZE, &half);
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    run.checkpoint.save(file);
  };
  EXPECT_EXIT(save_until_killed(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(file), earlier);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 2);
  run.checkpoint.save(file);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 1);
}

// The file is never written again: it is what users of that version have.
TEST_F(Checkpoint, ReadsVersion1) {
  run.checkpoint.load(fixture_path("checkpoint_v1.safetensors"));
  EXPECT_EQ(run.adam.steps(), 5);
  EXPECT_EQ(run.loader.position(), (data::LoaderPosition{1, 1}));
  EXPECT_EQ(run.notes.name, "version 1");
  EXPECT_EQ(nn::density(run.model), 0.25);
  run.train(2);
  EXPECT_TRUE(is_close(slice(tensor(run.notes.losses), 0, 5), {0.876987, 0.988061}));
}

}  // namespace
}  // namespace reprise::test
