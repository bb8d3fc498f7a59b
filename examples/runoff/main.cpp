#include "support/program.h"

int main(int argc, char** argv) { return examples::runoff::run(argc, argv); }
