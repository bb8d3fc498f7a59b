// A language model, GPT-2: training on a text file, and generating.
// Start reading at model.h, training.cpp and generation.cpp; flags and files are in support/.
#include "support/program.h"

int main(int argc, char** argv) { return examples::gpt::run(argc, argv); }
