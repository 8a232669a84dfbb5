/* The whole of eprof, on a scripted kernel. */
#include "support/scripted_kernel.h"

#include "prof.c" // NOLINT(bugprone-suspicious-include)
