#pragma once

/* Every language runtime, and then NULL: the list for `struct image_search`. */
extern const struct runtime *const all_runtimes[];
