#include "support/program.h"

int main(int argc, char** argv) { return examples::gin::run(argc, argv); }
