#include "steps/steps.h"

int main(int argc, char** argv) {
  return bench::run(argc, argv, [] {
    bench::add_gcn_steps();
    bench::add_lstm_steps();
    bench::add_trajectory_steps();
    bench::add_mlp_steps();
    bench::add_text_steps();
    bench::add_sparse_cnn_steps();
    bench::add_user_model_steps();
    bench::add_loader_epochs();
    bench::add_trajectory_epochs();
  });
}
