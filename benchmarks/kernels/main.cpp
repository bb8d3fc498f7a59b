#include "kernels/kernels.h"

int main(int argc, char** argv) { return bench::run_kernels(argc, argv); }
