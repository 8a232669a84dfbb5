/* An image is one body of code that processes map: a file, the vDSO, the kernel, a module, or a
 * process's JIT code. An image set interns them. An image lasts as long as its set, unless a recorder
 * unloads it.
 *
 * Finding an image's files, reading its unwind tables and reading its symbols are three separate lazy
 * steps, each done at most once. A missing file is no failure: the image then has no tables or names.
 *
 * A place in an image is an *offset*: address - mapping start + mapping offset. In a file that is the
 * offset in the ELF file. For the kernel, modules and JIT code it is the address itself. */
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/error.h"

/* Traces store these numbers. */
enum image_kind {
    IMAGE_FILE,
    IMAGE_VDSO,
    IMAGE_JIT,
    IMAGE_KERNEL,
    IMAGE_MODULE,
    IMAGE_SOURCE, /* a script, whose offsets are line numbers */
    IMAGE_KIND_COUNT
};

struct build_id {
    uint8_t size; /* 0 when unknown */
    uint8_t bytes[32];
};

/* Stands in for the build ID of a file that has none. Stripping changes neither part; 0 is unknown. */
struct fingerprint {
    uint32_t layout; /* which a debug file shares */
    uint32_t code;
};

struct image_identity {
    enum image_kind kind;
    const char *path; /* as the device names it; "base.apk!/lib/x.so" for a library in an archive */
    struct build_id build_id;
    enum arch_id arch;
    uint32_t pid;          /* the owner of JIT code; otherwise 0 */
    uint64_t load_address; /* of the kernel's _text or of a module; otherwise, or when hidden, 0 */
    /* The file offset of the first executable segment, which a debug file has lost; 0 when unknown. */
    uint64_t code_offset;
    /* Tells apart images that are otherwise alike: a path's files without build IDs, a pid's programs. */
    uint32_t variant;
    struct fingerprint fingerprint;
    uint64_t text_offset; /* of the .text section, which places a copy that is laid out otherwise; or 0 */
};

/* The file that a host is reading, as far as it tells which of the host's files are the recorded ones. */
struct recording_origin {
    uint64_t written_at; /* in nanoseconds since 1970; 0 when unknown */
    bool has_jit_names;  /* its recorder has read the perf maps */
};

/* Another layer's data about an image, which is released with it. */
struct image_attachment {
    void *data;
    void (*release)(void *data);
};

struct image {
    uint32_t id; /* from 1, and never used again */
    /* Finding the file fills in the build ID, the architecture and the code offset. */
    struct image_identity identity;
    struct bytes content;  /* the whole ELF file, when it came by image_supply_content */
    uint64_t entry_offset; /* as a trace tells it, for want of the file; or 0 */
    bool is_bytecode, is_unloaded;
    bool is_unreadable;          /* the search found no file but one that it could not open or map */
    bool has_current_names;      /* a runtime sets this, and image_set_expire_jit_names clears it */
    struct image *parent;        /* of a forked process's JIT code */
    uint64_t process_started_at; /* of JIT code, on the recording's clock; 0 when unknown */
    struct image_set *set;
    struct recording_origin origin;
    struct image_attachment unwind_data;
    struct image_state *state;
};

/* An executable mapping, as the kernel reports it. */
struct mapped_file {
    const char *path; /* may be "//anon", "[vdso]", "/memfd:x (deleted)" and so on */
    uint32_t pid;
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device; /* as makedev gives it; with the inode, 0 when unknown */
    uint64_t inode;
    struct build_id build_id;
    enum arch_id arch;
    bool is_data; /* it is not executable, but an interpreter runs bytecode from it */
};

/* Gives false to stop. The mapping's path lasts only for the call. */
typedef bool mapping_visitor(void *context, const struct mapped_file *mapped);

enum {
    KERNEL_DESCRIPTION_SIZE = 640
};

/* Gives the address as the running kernel's %pS prints it, or false where it takes kallsyms to know. */
typedef bool kernel_describer(uint64_t address, char text[KERNEL_DESCRIPTION_SIZE]);

/* The device's side of the search, which only a recorder has. */
struct live_system {
    /* Opens `path` as process `pid` sees it, in its mount namespace; pid 0 is this process. Gives a
     * descriptor of a regular file, or -1. */
    int (*open_path)(uint32_t pid, const char *path);
    /* Opens the very file that is mapped, even if it was deleted or replaced. Gives a descriptor or -1. */
    int (*open_mapped)(const struct mapped_file *mapped);
    /* Gives the number of bytes read. */
    size_t (*read_memory)(uint32_t pid, uint64_t address, void *out, size_t size);
    /* The number that process `pid` has in its own pid namespace. */
    uint32_t (*own_pid)(uint32_t pid);
    /* Visits all of a process's present mappings, upwards. Those that are not executable are data. */
    void (*each_mapping)(uint32_t pid, mapping_visitor *visit, void *context);
    /* Leaves `path` as it is when the process has gone. */
    void (*program_path)(uint32_t pid, char *path, size_t size);
};

/* Everything here must outlive the set. */
struct image_search {
    const char *symfs;
    const char *const *debug_dirs;
    size_t debug_dir_count;
    const struct live_system *live;    /* NULL on a host; with it, /proc/kallsyms names the kernel */
    kernel_describer *describe_kernel; /* used only for the kernel that is running; may be NULL */
    const struct notifier *notifier;
    const struct runtime *const *runtimes; /* ended by NULL; may be NULL */
};

struct image_set *image_set_create(const struct image_search *search);
void image_set_destroy(struct image_set *set);
const struct image_search *image_set_search(const struct image_set *set);
/* It holds for the images that are made from now on. */
void image_set_use_origin(struct image_set *set, struct recording_origin origin);
/* JIT code has the names and rules that it had at this time, which is that of the sample at hand. */
struct sample_time {
    uint64_t nanoseconds; /* 0 stands for the end of the recording */
    bool is_monotonic;    /* it is on CLOCK_MONOTONIC, and not on the kernel's own clock for perf events */
};
void image_set_use_time(struct image_set *set, struct sample_time time);
struct sample_time image_set_time(const struct image_set *set);
uint32_t image_set_count(const struct image_set *set);
/* Gives NULL for 0, for an id past the count, and for a freed image. */
struct image *image_set_get(const struct image_set *set, uint32_t id);

/* These two give NULL when memory runs out. The second also gives the mapping's offset in the image. */
struct image *image_set_intern(struct image_set *set, const struct image_identity *identity);
struct image *image_set_map(struct image_set *set, const struct mapped_file *mapped, uint64_t *offset);

/* What a forked child maps in place of its parent's `image`: the same, except that JIT code becomes the
 * child's own, with the parent's names behind it. NULL when memory runs out. */
struct image *image_set_inherit(struct image_set *set, struct image *image, uint32_t child_pid);
/* The JIT image of the program that `pid` runs, or NULL. */
struct image *image_set_find_jit(const struct image_set *set, uint32_t pid);
/* Call this after an exec, or before a pid is used again: JIT code that `pid` maps from now on is another
 * image. */
void image_set_forget_process(struct image_set *set, uint32_t pid);
/* On a device: the module that holds a kernel address, or else the kernel, with build ID and load address.
 * NULL when memory runs out. */
struct image *image_set_kernel_image(struct image_set *set, uint64_t address);
/* Once image_set_kernel_image has run, moves to the range of the first module above `*start`. False when
 * there is none. */
bool image_set_next_module(struct image_set *set, uint64_t *start, uint64_t *end);

/* A recorder marks what is in use, and then unloads the images that have been unmarked for some time. They
 * keep only their identity. The result is how many were unloaded since image_set_free_unloaded, which frees
 * those that were not marked after their unloading. */
void image_mark_used(struct image *image);
size_t image_set_unload_unused(struct image_set *set, uint64_t now);
void image_set_free_unloaded(struct image_set *set);

/* Finds the file with the image's code, which completes its identity. Gives NULL when there is none. */
const struct elf_file *image_find_file(struct image *image);

/* The whole of an image's file that holds bytecode, expanded if need be; none when it is not found. */
struct bytes image_bytecode(struct image *image);

/* What the search finds. The paths are NULL for nothing, and last as long as the image. */
struct image_files {
    const char *file; /* with the code and the unwind tables */
    const char *debug_file;
    const char *refused; /* the first file of the right name and the wrong build ID */
    bool has_symbols;    /* a full table, not only the exported names */
    bool has_lines;
};
/* Runs the whole search, and reads no symbols. */
struct image_files image_files(struct image *image);

enum {
    BUILD_ID_TEXT_SIZE = 65
};
/* Ignores trailing zero bytes, since perf and simpleperf pad short IDs to 20 bytes and cut long ones. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);
/* In lower-case hexadecimal. Gives `text`. */
const char *build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE]);

/* Whether an open file has the mapping's device and inode, as far as its filesystem lets that be told. */
bool mapped_file_is(const struct mapped_file *mapped, int fd);

/* Copies a whole ELF file, such as the vDSO, to stand in for the search. False when memory runs out. */
bool image_supply_content(struct image *image, struct bytes elf_file);

/* The image's bytes from `offset` to the end of their segment; none without a file. */
struct bytes image_code(struct image *image, uint64_t offset);
/* These two convert between offsets and the ELF file's own virtual addresses. False without a file or outside
 * its segments. */
bool image_address_of(struct image *image, uint64_t offset, uint64_t *address);
bool image_offset_of(struct image *image, uint64_t address, uint64_t *offset);
/* The ELF entry point's virtual address, or 0. */
uint64_t image_entry(struct image *image);
/* The entry point's offset, without the bit that marks Thumb code; or 0, as for the kernel. */
uint64_t image_entry_offset(struct image *image);

enum image_table {
    TABLE_EH_FRAME, /* without section headers: from its start to the end of its segment */
    TABLE_EH_FRAME_HDR,
    TABLE_DEBUG_FRAME,   /* of the file or its debug file, decompressed */
    TABLE_MINI_EH_FRAME, /* the MINI tables are in the ELF file inside .gnu_debugdata */
    TABLE_MINI_DEBUG_FRAME,
    TABLE_ARM_EXIDX,
    TABLE_COUNT
};

struct image_section {
    struct bytes bytes; /* none when the image has no such table */
    uint64_t address;
    uint64_t bias; /* to add to the absolute addresses in it, which may be those of a debug file */
};

/* The whole loadable segment that holds `offset`; none without a file. */
struct image_section image_segment(struct image *image, uint64_t offset);

/* Loads only the table that is asked for, and reads no symbols. */
struct image_section image_table(struct image *image, enum image_table table);

static inline bool image_is_kernel_code(const struct image *image)
{
    return image->identity.kind == IMAGE_KERNEL || image->identity.kind == IMAGE_MODULE;
}
