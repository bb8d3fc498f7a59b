// Rainfall-runoff modelling with an LSTM, a GRU or an entity-aware LSTM.
// Start reading at model.h and training.cpp; flags, readers and output are in support/.
#include "support/program.h"

int main(int argc, char** argv) { return examples::runoff::run(argc, argv); }
