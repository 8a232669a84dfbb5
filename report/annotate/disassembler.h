/* Instructions as text, from an objdump that the host has. No shell is involved. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "decode/elf/image.h"

struct assembly_line {
    uint64_t offset;   /* in the image */
    uint64_t address;  /* in its ELF file */
    struct bytes text; /* inside `output` */
};

/* A zeroed disassembly is empty. */
struct disassembly {
    VEC(struct assembly_line) instructions; /* in order */
    struct buffer output;
};

/* Runs `program`, or for NULL the first of the usual ones that knows the image's CPU. */
enum status disassemble(struct disassembly *result, struct image *image, uint64_t offset, uint64_t size,
                        const char *program, struct error *error);
void disassembly_free(struct disassembly *disassembly);
