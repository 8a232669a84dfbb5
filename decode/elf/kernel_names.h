/* The names of the kernel, its modules and BPF programs, from kallsyms: saved text, or on a device the file
 * itself. The kernel takes long to print that, so it is asked for single names where it
 * allows that, and otherwise the file is read only as far as look-ups need. */
#pragma once

#include "decode/elf/symbols.h"

/* NULL when memory runs out. */
struct kernel_names *kernel_names_create(void);
bool kernel_names_find(struct image *image, uint64_t address, struct symbol *symbol);
bool kernel_names_find_named(struct image *image, const char *name, struct symbol *symbol);
/* The address of _text, or 0 when it is hidden. */
uint64_t kernel_names_text_address(struct image_set *set);
struct build_id kernel_build_id(const struct image_set *set, const char *notes_path);
void kernel_names_free(struct kernel_names *names);
