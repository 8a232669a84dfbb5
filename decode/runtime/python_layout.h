/* Where one build of CPython keeps what a stack needs. From 3.13 the interpreter says so itself. */
#pragma once

#include "decode/elf/elf_file.h"

/* Members are offsets in bytes, unless they say otherwise. */
struct python_layout {
    uint64_t runtime; /* the addresses, in the ELF file, of _PyRuntime and PyCode_Type */
    uint64_t code_type;
    uint32_t minor_version;
    uint32_t word_size;
    uint32_t first_interpreter, next_interpreter, first_thread, next_thread;
    uint32_t thread_frame; /* before 3.13 it points at a _PyCFrame, which points at the frame */
    uint32_t frame_previous, frame_code, frame_instruction, frame_owner;
    uint32_t code_file, code_name, code_lines, code_first_line, code_instructions;
    uint32_t object_type, bytes_size, bytes_content;
    uint32_t string_length, string_state, string_kind_shift, ascii_content, other_content;
};

/* STATUS_NOT_FOUND for a file that holds no interpreter, and STATUS_UNSUPPORTED for an unknown version. */
enum status python_layout_read(struct python_layout *layout, const struct elf_file *file);
