#include "support/program.h"

int main(int argc, char** argv) { return examples::sparse_cnn::run(argc, argv); }
