/* Running processes, as /proc shows them. */
#pragma once

#include "decode/elf/image.h"

extern const struct live_system live_system_proc;
