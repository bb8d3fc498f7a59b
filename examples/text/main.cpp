#include "support/program.h"

int main(int argc, char** argv) { return examples::text::run(argc, argv); }
