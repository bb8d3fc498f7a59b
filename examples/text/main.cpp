// Text classification with a transformer encoder.
// Start reading at model.h and training.cpp; flags, readers and output are in support/.
#include "support/program.h"

int main(int argc, char** argv) { return examples::text::run(argc, argv); }
