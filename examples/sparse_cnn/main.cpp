// Image classification with a pruned CNN.
// Start reading at model.h and training.cpp; flags, readers and output are in support/.
#include "support/program.h"

int main(int argc, char** argv) { return examples::sparse_cnn::run(argc, argv); }
