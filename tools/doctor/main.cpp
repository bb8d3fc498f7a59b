// The entry point of reprise-doctor.
#include "doctor/doctor.h"

int main(int argc, char** argv) { return doctor::run(argc, argv); }
