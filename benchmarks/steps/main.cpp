#include "steps/steps.h"

int main(int argc, char** argv) { return bench::run(argc, argv, bench::add_all_steps); }
