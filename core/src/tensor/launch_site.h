// The label by which errors, traces and profiles name a kernel launch.
#pragma once

namespace reprise::detail {

/// The op that a launch belongs to.
struct LaunchSite {
  const char* op = "";
  bool backward = false;
  const char* module = "";
};

}  // namespace reprise::detail
