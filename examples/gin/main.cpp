// Graph classification with a graph isomorphism network.
// Start reading at model.h and training.cpp; flags, readers and output are in support/.
#include "support/program.h"

int main(int argc, char** argv) { return examples::gin::run(argc, argv); }
