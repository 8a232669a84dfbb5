/* Gives the catalog's frames their functions. This is the only step that reads symbols, and unwinding never
 * waits for it. A frame that no symbol covers gets its unwind entry, if any, as a nameless function. */
#pragma once

#include "decode/model/catalog.h"

/* The function at one place, or 0. */
function_id catalog_function_at(struct catalog *catalog, const struct frame *frame);
/* The function's size, from its file if the catalog lacks it; 0 when that does not tell it either. */
uint64_t catalog_function_size(const struct catalog *catalog, function_id id);
/* Names the frames that are new since the last call and have no name yet. */
void catalog_name_frames(struct catalog *catalog);
/* Keeps the line of a frame in JIT code. Call it as soon as the frame is named, before its address is reused.
 */
void catalog_keep_jit_line(struct catalog *catalog, frame_id id);
