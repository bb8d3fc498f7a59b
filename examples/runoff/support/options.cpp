// Each flag's name, range and help.
#include "options.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "reprise/data/date.h"

namespace examples::runoff {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();

void add_part_flags(CommandLine& flags, PartOptions& part) {
  const auto is_date = [](const std::string& text) {
    return reprise::data::Date::parse(text).has_value();
  };
  const std::string prefix = "--" + part.name;
  flags.add(prefix + "-basins", part.basin_file, "FILE", "An id on each line; by default all");
  flags.add_checked(prefix + "-start", part.start, "YYYY-MM-DD", is_date, "The period's first day");
  flags.add_checked(prefix + "-end", part.end, "YYYY-MM-DD", is_date, "The period's last day");
}

}  // namespace

void Options::add_to(CommandLine& flags) {
  flags.set_role(Role::free);
  flags.add("--config", config, "FILE",
            "A NeuralHydrology run configuration, which flags override");
  flags.add("--run-dir", run_dir, "DIR",
            "A finished run, ours or NeuralHydrology's: its configuration, scaler and weights");
  run.add_to(flags);
  run.add_prediction_flags(flags, "Basins");
  loader.add_to(flags);
  flags.set_role(Role::free);
  flags.add("--output", output, "DIR",
            "Write a run folder: scores, predictions, hydrographs and weights");
  flags.add("--save-every", save_every, 0, kMost, "Epochs between weights there; 0 for the last");
  flags.add("--validate-every", validate_every, 0, kMost, "Epochs between validations; 0 for none");
  flags.add("--validation-sample", validation_sample, 0, kMost,
            "Validate on this many random basins; 0 for all");
  flags.add_switch("--clip-to-zero", clip_to_zero, "Score a negative simulated flow as 0");
  flags.add_list("--metrics", metrics, "Scores besides NSE and KGE, such as RMSE, or all");

  flags.add_choice("--dataset", dataset, "auto|camels_us|csv|generic|caravan",
                   "The layout of the data's folder");
  flags.add_list("--inputs", inputs, "The daily inputs");
  flags.add("--target", target, "NAME", "The column to simulate");
  flags.add_list("--targets", targets, "Several columns to simulate");
  flags.forbid_together("--target", "--targets", "both name what to simulate");
  flags.add_list("--attributes", attributes, "The inputs that describe a basin, or none");
  flags.add("--basins", basin_file, "FILE", "The basins of each period that has no flag for them");
  for (PartOptions* part : {&train, &validation, &test}) add_part_flags(flags, *part);
  flags.add("--date-column", date_column, "NAME", "In each site's CSV");
  flags.add("--id-column", id_column, "NAME", "In the CSV of attributes");
  flags.add_choice("--date-order", date_order, "auto|day-first|month-first", "Of 01/02/2024");
  flags.add_list("--gap-values", gap_values,
                 "Numbers that mark a gap there; by default -999,-9999");
  csv.add_to(flags);
  add_generated_size(flags, "--generated-basins", generated_basins, 1, 100'000,
                     "Without data files");
  add_generated_size(flags, "--generated-years", generated_years, 1, 1000, "Likewise");

  flags.set_role(Role::model);
  flags.add_choice("--model", model, "cudalstm|gru|ealstm", "The recurrent layer");
  flags.add("--hidden", hidden, 1, 1 << 20, "Its width");
  flags.add("--seq-length", seq_length, 1, 1 << 20, "The days in a window");
  flags.add_choice("--activation", activation, "linear|relu|softplus", "On the model's output");
  flags.set_role(Role::remembered);
  flags.add_list("--forcings", forcings, "The forcing products of CAMELS");

  flags.set_role(Role::settled);
  flags.add("--predict-last-n", predict_last_n, 1, 1 << 20,
            "The days of a window that the loss reads");
  flags.add("--forget-bias", forget_bias, -1e6, 1e6, "The forget gate's initial bias");
  flags.add_choice("--loss", loss, "nse|mse|rmse", "nse weighs each basin by its variance");
  flags.add_choice("--optimizer", optimizer, "adam|adamw", "With PyTorch's defaults");
  flags.add("--steps-per-epoch", steps_per_epoch, 0, kMost, "At most; 0 for no limit");
  flags.add_list("--finetune-modules", finetune_modules, "Train only these parts, such as head");
  flags.add("--min-epochs", min_epochs, 0, kMost, "The epochs before --patience begins to count");
  flags.add("--plateau-factor", plateau_factor, 1e-6, 1,
            "Scales the rate when the validation loss stalls");
  flags.add("--plateau-patience", plateau_patience, 0, kMost,
            "The validations that it may stall for");
  flags.set_role(Role::future);
  flags.add("--dropout", dropout, 0, 1, "On the recurrent layer's output");
  flags.add("--max-gradient-norm", max_gradient_norm, 0, 1e30, "0 for no clipping");
}

bool Options::clips(const std::string& name) const {
  return clip_to_zero || std::ranges::count(clipped_targets, name) > 0;
}

double Options::rate_in(std::int64_t epoch) const {
  const auto next = later_rates.upper_bound(epoch);
  return next == later_rates.begin() ? run.lr : std::prev(next)->second;
}

}  // namespace examples::runoff
