#include "support/program.h"

int main(int argc, char** argv) { return examples::gcn::run(argc, argv); }
