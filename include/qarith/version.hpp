/// @file
/// The version, and the inline namespace that carries it.
#pragma once

#define QARITH_VERSION_MAJOR 0  ///< The first number of the version.
#define QARITH_VERSION_MINOR 3  ///< The second number of the version.
#define QARITH_VERSION_PATCH 0  ///< The third number of the version.
/// The version as one number to compare: 10203 for 1.2.3.
#define QARITH_VERSION \
  (QARITH_VERSION_MAJOR * 10000 + QARITH_VERSION_MINOR * 100 + QARITH_VERSION_PATCH)

/// @cond
// Every symbol has the version in its name, so libraries that were built with different releases
// share no code in one process. A later `namespace qarith::detail` reopens the one declared here.
#define QARITH_PASTE_VERSION(major, minor, patch) v##major##_##minor##_##patch
#define QARITH_EXPAND_VERSION(major, minor, patch) QARITH_PASTE_VERSION(major, minor, patch)
#define QARITH_RELEASE \
  QARITH_EXPAND_VERSION(QARITH_VERSION_MAJOR, QARITH_VERSION_MINOR, QARITH_VERSION_PATCH)

namespace qarith::inline QARITH_RELEASE::detail {}
/// @endcond
