#include "support/program.h"

int main(int argc, char** argv) { return examples::trajectory::run(argc, argv); }
