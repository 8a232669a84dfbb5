/* The headers of one ELF file, read once through libelf into a small table of bounded byte ranges. Nothing
 * later trusts the file's headers again, so it may change or shrink while it is mapped. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "decode/elf/image.h"

#include <gelf.h>

/* The most that one compressed section may expand to. */
#define MAX_EXPANDED_SECTION (UINT64_C(4) << 30)
#define MAX_MINI_DEBUG_INFO (UINT64_C(256) << 20)

enum section_name {
    SECTION_EH_FRAME,
    SECTION_EH_FRAME_HDR,
    SECTION_DEBUG_FRAME,
    SECTION_ARM_EXIDX,
    SECTION_PLT,
    SECTION_PLT_SEC,
    SECTION_IPLT,
    SECTION_PLT_GOT,
    SECTION_PLT_RELOCATIONS,
    SECTION_RELOCATIONS,
    SECTION_SYMTAB,
    SECTION_STRTAB,
    SECTION_DYNSYM,
    SECTION_DYNSTR,
    SECTION_DEBUGLINK,
    SECTION_DEBUGDATA,
    SECTION_DEBUG_LINE,
    SECTION_GO_BUILD_INFO,
    SECTION_GO_FUNCTIONS,
    SECTION_USDT_NOTES,
    SECTION_USDT_BASE,
    SECTION_COUNT
};

enum section_packing {
    PACKING_NONE,
    PACKING_ELF, /* SHF_COMPRESSED */
    PACKING_GNU, /* .zdebug_ */
};

struct elf_section {
    struct bytes bytes; /* none when absent */
    uint64_t address;
    enum section_packing packing;
    bool has_addends; /* of relocations */
};

struct elf_segment {
    uint64_t offset;
    uint64_t address;
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t alignment;
    bool is_code;
};

struct elf_code_section {
    uint32_t index;
    uint64_t address; /* in a relocatable file: from the start of the module's text, as the kernel lays out */
    uint64_t size;
    struct bytes bytes;
};

struct elf_file {
    struct bytes bytes;
    const struct arch *arch;
    bool is_64_bit;
    bool is_relocatable;
    bool is_program;              /* and so never unmapped */
    bool has_code;                /* false for a debug file */
    struct elf_code_section text; /* the .text section; zeroed without one */
    uint64_t entry;
    uint64_t text_address; /* a kernel's _text */
    struct build_id build_id;
    struct bytes signature; /* the build ID in place, or else the ELF header */
    uint64_t signature_hash;
    struct bytes dynamic;
    VEC(struct elf_segment) segments;
    VEC(struct elf_code_section) code_sections; /* by index */
    struct elf_section sections[SECTION_COUNT];
};

/* Borrows `bytes`. False, with nothing to free, unless they are a little-endian ELF file. */
bool elf_file_parse(struct elf_file *file, struct bytes bytes);
void elf_file_free(struct elf_file *file);
/* Whether the file was truncated or overwritten in place since it was parsed. */
bool elf_file_has_changed(const struct elf_file *file);

/* The bytes from a virtual address to the end of their segment, or of a module's code section. */
struct bytes elf_file_bytes_at(const struct elf_file *file, uint64_t address);
/* Finds an exported function or variable, by reading all of .dynsym. False when there is none. */
bool elf_file_find_export(const struct elf_file *file, const char *name, uint64_t *address);
/* NULL unless the section with that index holds code. */
const struct elf_code_section *elf_file_code_section(const struct elf_file *file, uint32_t index);
/* Gives a debug file's segments the offsets of the file that it came from. `code_offset` may be 0. */
void elf_file_restore_offsets(struct elf_file *file, uint64_t code_offset);
/* Fills in the tables of a file without section headers from its dynamic segment, to whose addresses a
 * loader has added `bias`. */
void elf_file_read_dynamic(struct elf_file *file, uint64_t bias);

/* A USDT probe, as <sys/sdt.h> describes it. The addresses are the file's own; the strings point into it. */
struct usdt_probe {
    const char *provider;
    const char *name;
    uint64_t address;
    uint64_t semaphore; /* 0 if the probe has none */
};
/* Reads on in SECTION_USDT_NOTES, or gives false at the end. */
bool elf_file_next_usdt(const struct elf_file *file, struct cursor *notes, struct usdt_probe *probe);
/* The name of the library that the file needs in that place, or NULL after the last. */
const char *elf_file_needed(const struct elf_file *file, size_t index);

/* The GNU build ID among notes, in place; none when there is none. */
struct bytes elf_notes_build_id(struct bytes notes);
struct build_id build_id_of(struct bytes bytes);

/* Where a file's shared DWARF is, and that file's build ID or checksum. */
struct supplement_link {
    const char *path; /* NULL or empty when there is none */
    struct bytes id;
};
struct supplement_link debug_sup_read(struct bytes section);

/* These two append to `out`, and give false for damage, a limit or a lack of memory. */
bool elf_section_expand(const struct elf_section *section, bool is_64_bit, struct buffer *out);
bool elf_file_expand_mini_debug_info(const struct elf_file *file, struct buffer *out);

/* A section's content, from libelf's header of it. */
struct elf_section elf_section_of(const struct elf_file *file, const GElf_Shdr *header, const char *name);
/* Calls `visit` for each section, until it gives false, which is then the result. */
typedef bool section_visitor(void *context, size_t index, const GElf_Shdr *header, const char *name);
bool elf_file_each_section(const struct elf_file *file, section_visitor *visit, void *context);
/* libelf's view of borrowed bytes, which it must not be asked to change; NULL if they are not ELF. */
Elf *libelf_open(struct bytes bytes);
