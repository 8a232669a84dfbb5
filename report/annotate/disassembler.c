#include "report/annotate/disassembler.h"

#include "base/macros.h"
#include "base/parse.h"
#include "base/subprocess.h"

#include <inttypes.h>
#include <stdio.h>

/* GNU's and LLVM's both print "   ADDRESS: TEXT". */
static bool parse_output(struct disassembly *result, uint64_t address, uint64_t offset, uint64_t size)
{
    for (struct cursor lines = cursor_over(buffer_bytes(&result->output)); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        uint64_t at;
        if (!parse_hex(cursor_until(&line, ':'), &at) || at - address >= size)
            continue;
        const struct assembly_line instruction = {offset + (at - address), at,
                                                  text_trim(cursor_bytes(&line, cursor_left(&line)))};
        if (!VEC_PUSH(&result->instructions, instruction))
            return false;
    }
    return result->instructions.count != 0;
}

static bool try_program(struct disassembly *result, const char *program, const char *path, uint64_t address,
                        uint64_t offset, uint64_t size)
{
    char start[48];
    char stop[48];
    snprintf(start, sizeof start, "--start-address=0x%" PRIx64, address);
    snprintf(stop, sizeof stop, "--stop-address=0x%" PRIx64, address + size);
    /* A name that starts with - or @ would be taken for options. */
    struct buffer file = {0};
    buffer_printf(&file, "%s%s", *path == '/' ? "" : "./", path);
    const char *const arguments[] = {
        program, "-d", "-C", "--no-show-raw-insn", start, stop, buffer_string(&file), NULL};
    result->output.size = result->instructions.count = 0;
    const bool ok =
        subprocess_capture(arguments, &result->output) == 0 && parse_output(result, address, offset, size);
    buffer_free(&file);
    return ok;
}

enum status disassemble(struct disassembly *result, struct image *image, uint64_t offset, uint64_t size,
                        const char *program, struct error *error)
{
    const char *path = image_files(image).file;
    uint64_t address;
    if (!path || !image_address_of(image, offset, &address))
        return FAIL(error, STATUS_NOT_FOUND,
                    "%s is not on this machine; give its folder with --debug-dir or --symfs",
                    image->identity.path);
    const char *cross = arch_by_id(image->identity.arch)->objdump;
    const char *const usual[] = {cross, "llvm-objdump", "objdump"};
    for (size_t i = 0; !program && i < COUNT_OF(usual); i++)
        if (usual[i] && try_program(result, usual[i], path, address, offset, size))
            return STATUS_OK;
    if (!program)
        return FAIL(error, STATUS_NOT_FOUND,
                    "no objdump here reads %s; install %s, or name one with --objdump", path,
                    cross ? cross : "llvm-objdump");
    if (try_program(result, program, path, address, offset, size))
        return STATUS_OK;
    return FAIL(error, STATUS_SYSTEM, "%s did not run, or could not read %s; give another with --objdump",
                program, path);
}

void disassembly_free(struct disassembly *disassembly)
{
    VEC_FREE(&disassembly->instructions);
    buffer_free(&disassembly->output);
}
