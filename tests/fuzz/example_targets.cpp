// The readers that the examples have of their own.
#include <fmt/format.h>

#include "fuzz/target.h"
#include "runoff/support/config_file.h"
#include "trajectory/support/recording.h"

namespace reprise::fuzz {
namespace {

void read_yaml(const std::filesystem::path& file) {
  for (const examples::runoff::Setting& setting : examples::runoff::read_settings(file)) {
    if (setting.is_off()) continue;
    if (setting.key == "rate") setting.number(0, 1);
    if (setting.key == "size") setting.whole(1, 99);
    if (setting.key == "loss") setting.choice("nse|mse");
    if (setting.key == "inputs") setting.texts();
  }
}

std::vector<Contents> yaml_seeds() {
  return {
      {"# A run.\nrate: 1e-3\nsize: [+8]\nloss: 'NSE'\ninputs: &in\n- rain\n- \"sun\"\n"
       "later: {0: *in, 5: None}\nnote: !!str |\n  Two\n  lines.\n"}};
}

std::vector<Contents> scene_seeds() {
  std::string text = "TIMESTAMP,TRACK_ID,OBJECT_TYPE,X,Y\n19,b,AV,0.5,1\n";
  for (int step = 0; step < examples::trajectory::kSteps; ++step) {
    text += fmt::format("{0},a,AGENT,{0},2\n", step);
  }
  return {{text}};
}

}  // namespace

std::vector<Target> example_targets() {
  return {
      {"yaml", {"run.yml"}, read_yaml, yaml_seeds},
      {"argoverse",
       {"scene.csv"},
       [](const auto& file) { examples::trajectory::read_recording(file); },
       scene_seeds},
  };
}

}  // namespace reprise::fuzz
