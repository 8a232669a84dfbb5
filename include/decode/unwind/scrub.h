/* A stack holds a program's data, and at its top the environment. Unwinding needs only the addresses in it.
 */
#pragma once

#include "base/buffer.h"
#include "decode/model/event.h"

/* Leaves, of the stack, the chain and the registers, only what points into an executable mapping or into the
 * stack itself, without signatures and tags. Other words become zero, and other registers are left out. The
 * result lies in `storage`, which must not hold the input. False when memory runs out. */
bool failed_unwind_scrub(struct failed_unwind *failed, struct buffer *storage);
