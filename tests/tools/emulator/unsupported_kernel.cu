// The build check must refuse this kernel.
__global__ void read_the_clock(long long* ticks) { *ticks = clock64(); }
