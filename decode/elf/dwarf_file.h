/* libdw's view of a file. Left alone, libdw would write to our read-only mapping to expand sections, knows
 * no zstd before 0.189, and opens whatever path .gnu_debugaltlink names. So when a file has compressed
 * sections or that link, libdw gets a copy of just the sections that lines need. */
#pragma once

#include "decode/elf/elf_file.h"

#include <elfutils/libdw.h>

struct dwarf_file {
    Dwarf *dwarf;
    Elf *elf;
    struct buffer copy;
    struct supplement_link supplement;
    struct bytes addresses, ranges; /* the sections that split units refer to */
};

/* Call dwarf_file_close even when it fails. */
bool dwarf_file_open(struct dwarf_file *opened, const struct elf_file *file);
/* The same for entries that have no other sections. */
bool dwarf_file_open_entries(struct dwarf_file *opened, struct bytes info, struct bytes abbreviations);
void dwarf_file_close(struct dwarf_file *opened);
