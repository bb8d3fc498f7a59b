// Vehicle trajectory prediction with CRAT-Pred.
// Start reading at model.h and training.cpp; flags, readers and output are in support/.
#include "support/program.h"

int main(int argc, char** argv) { return examples::trajectory::run(argc, argv); }
