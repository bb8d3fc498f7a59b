// Optimizers on the open interface, monitors and metrics.
#include <cmath>

#include "nn/functions/recorded.h"
#include "support/files.h"

namespace reprise::test {
namespace {

template <class Make>
void expect_updates(const std::string& name, const Make& make) {
  const std::vector<Tensor> x = recorded_inputs(name);
  for (const bool compiled : {false, true}) {
    const Parameter weight(x[0]);
    auto optimizer = make(weight);
    auto step =
        compile([&](const Tensor& gradient) { optimizer.update(backward(sum(weight * gradient))); },
                {.enabled = compiled});
    for (std::int64_t i = 0; i < x[1].size(0); ++i) step(clone(x[1][i]));
    EXPECT_TRUE(matches(weight.value(), recorded_functions()[name + ".output"])) << name;
  }
}

TEST(LikePyTorch, RmsPropAndAdagrad) {
  using P = const Parameter&;
  expect_updates("rmsprop", [](P w) { return nn::RmsProp(w); });
  expect_updates("rmsprop_in_full", [](P w) {
    return nn::RmsProp(w, {.alpha = 0.8, .weight_decay = 0.1, .momentum = 0.5, .centered = true});
  });
  expect_updates("adagrad", [](P w) { return nn::Adagrad(w); });
  expect_updates("adagrad_in_full", [](P w) {
    return nn::Adagrad(w, {.lr_decay = 0.3, .weight_decay = 0.1, .initial_accumulator_value = 2});
  });
}

struct OneWeight {
  Parameter weight{floats({0})};
  REPRISE_FIELDS(weight)
};

struct Watched {
  OneWeight model;
  nn::Adagrad optimizer{model, {.lr = 1}};
  nn::ReduceLrOnPlateau plateau{{.factor = 0.5, .patience = 1, .cooldown = 1, .min_lr = 0.2}};
  nn::EarlyStopping stopping{{.patience = 4, .min_delta = 0.1}};
  nn::WeightAverage average{model};
  nn::Checkpoint state;

  Watched() {
    state.add_model("model", model).add("optimizer", optimizer).add("plateau", plateau);
    state.add("stopping", stopping).add("average", average);
  }
};

TEST(Monitors, GoOnFromACheckpointAfterAnyEpoch) {
  const double metrics[] = {5, 4, 4, NAN, 3.95, 4, 4, 4, 4, 4, 4};
  const double rates[] = {1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2, 0.2};
  const TemporaryFolder folder;
  for (int epoch = 0; epoch < std::ssize(metrics); ++epoch) {
    Watched run;
    if (epoch > 0) run.state.load(folder / "run");
    assign(run.model.weight, epoch);
    run.average.update();
    run.plateau.step(run.optimizer, metrics[epoch]);
    EXPECT_EQ(run.stopping.step(metrics[epoch], run.model), epoch < 2);
    EXPECT_EQ(run.optimizer.lr(), rates[epoch]) << epoch;
    EXPECT_EQ(run.stopping.should_stop(), epoch >= 5);
    EXPECT_TRUE(is_close(run.average.state_dict().at("weight"), {epoch / 2.}));
    run.state.save(folder / "run");
    run.stopping.restore(run.model);
    EXPECT_EQ(run.model.weight.value().item(), std::min(epoch, 1));
  }
}

TEST(WeightAverage, MovesExponentiallyInACompiledStep) {
  OneWeight model;
  nn::WeightAverage average(model, {.decay = 0.5});
  auto step = compile([&] {
    assign(model.weight, model.weight.value() + 16);
    average.update();
  });
  for (int i = 0; i < 5; ++i) step();
  EXPECT_TRUE(holds(average.state_dict().at("weight"), {65}));
  EXPECT_EQ(step.stats().replays, 2);
}

TEST(Metrics, CountTheLabelledRows) {
  const Tensor labels = int64s({0, 0, 1, 2, 2, 2, -100});
  const Tensor predicted = int64s({0, 1, 1, 2, 0, 2, 1});
  EXPECT_TRUE(is_close(nn::accuracy(one_hot(predicted, 3), labels), {4. / 6}));
  const Tensor confusion = nn::confusion_matrix(predicted, labels, 3);
  EXPECT_TRUE(holds(confusion, {1, 1, 0, 0, 1, 0, 1, 0, 2}));
  EXPECT_DOUBLE_EQ(nn::f1_score(confusion, nn::F1Average::macro), (0.5 + 2. / 3 + 0.8) / 3);
  EXPECT_DOUBLE_EQ(nn::f1_score(confusion, nn::F1Average::weighted), (1 + 2. / 3 + 2.4) / 6);
  EXPECT_DOUBLE_EQ(nn::f1_score(confusion, nn::F1Average::micro), 4. / 6);
  EXPECT_DOUBLE_EQ(nn::f1_score(nn::confusion_matrix(predicted == 2, labels == 2, 2)), 0.8);
  EXPECT_TRUE(throws([&] { nn::f1_score(confusion); }, {"3 classes", "macro"}));
  EXPECT_TRUE(throws([&] { nn::accuracy(noise({7}), labels); }, {"accuracy", "logits > 0"}));
  EXPECT_TRUE(
      throws([&] { nn::confusion_matrix(predicted, labels, 2).to_vector(); }, {"out of range"}));
}

TEST(Metrics, AucCountsATieAsHalf) {
  EXPECT_DOUBLE_EQ(nn::roc_auc(floats({0.1, 0.4, 0.4, 0.8, 0.3, 9}), int64s({0, 0, 1, 1, 1, -100})),
                   4.5 / 6);
  EXPECT_DOUBLE_EQ(nn::roc_auc(floats({3, 1, 2, 0, 1, 2}, {3, 2}), int64s({0, 1, 1})), 0.75);
  EXPECT_TRUE(
      throws([&] { nn::roc_auc(floats({1, 2}), int64s({1, 1})); }, {"roc_auc", "some of both"}));
}

}  // namespace
}  // namespace reprise::test
