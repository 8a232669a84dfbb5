#pragma once

#include "arch/arch.h"

/* From the Arm Architecture Reference Manual, for arm64 too. */
extern const struct architectural_events arm_events;
