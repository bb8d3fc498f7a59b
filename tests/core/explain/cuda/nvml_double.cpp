// A stand-in for libnvidia-ml.so.1: a GPU that three processes use, and that heat slows by 40 %.
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming): these are NVML's names.
extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, void** gpu) {
  static int only_gpu = 0;
  *gpu = &only_gpu;
  return std::string_view(bus).ends_with(".0") ? 0 : 2;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void* /*gpu*/, unsigned* count, void* /*list*/) {
  *count = 3;
  return 7;
}

int nvmlDeviceGetCurrentClocksEventReasons(void* /*gpu*/, unsigned long long* reasons) {
  *reasons = 0x20;
  return 0;
}

int nvmlDeviceGetClockInfo(void* /*gpu*/, int /*clock*/, unsigned* megahertz) {
  *megahertz = 1200;
  return 0;
}

int nvmlDeviceGetMaxClockInfo(void* /*gpu*/, int /*clock*/, unsigned* megahertz) {
  *megahertz = 2000;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
