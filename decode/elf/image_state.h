/* What the files of decode/elf share about images. Nothing outside that folder includes this. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "decode/elf/elf_file.h"
#include "decode/elf/folder_index.h"
#include "decode/elf/runtime.h"

struct found_file {
    struct elf_file elf;
    struct bytes mapping;   /* of the whole file or archive; none for supplied content */
    struct buffer expanded; /* when that was compressed */
    struct bytes content;   /* the file itself, in one of those two */
    uint64_t modified_at;   /* in nanoseconds since 1970; 0 when unknown */
    uint64_t identity;      /* as file_identity gives it */
    uint64_t offset_shift;  /* how much further into its file the device had the same code */
    bool is_unproven;       /* only its name says that it is the recorded file */
    char path[];
};

enum {
    MAX_COPIES = 4 /* for names, lines, and the two kinds of unwind table */
};

/* Naming the stubs of a PLT takes all of a file's relocations, and few are ever sampled. */
enum symbol_source {
    SYMBOLS_OF_FUNCTIONS,
    SYMBOLS_OF_STUBS,
    SYMBOL_SOURCE_COUNT
};

struct runtime_data {
    const struct runtime *owner;
    void *data;
    void (*release)(void *data);
};

struct image_state {
    struct image_identity given;                    /* the identity before the search completed it */
    struct mapped_file first_mapping, last_mapping; /* either's process may lead to the file */
    uint32_t predecessors; /* images of the same name that were in use when this one was made */
    uint64_t used_at;
    bool is_used;
    bool is_deleted;
    bool is_retired;        /* later mappings of the same name are another image */
    bool is_only_in_memory; /* the file of its name is packed */
    bool file_searched, archive_searched, mini_loaded;
    bool symbols_loaded[SYMBOL_SOURCE_COUNT];
    bool has_no_more_copies;
    uint8_t moved_text_probes;  /* of JIT code: how often a mapping was checked for being a file's */
    uint32_t sections_searched; /* a bit for each that the file lacks, and a copy was sought for */
    struct found_file *file;
    struct {
        uint64_t offset;
        struct image_section section;
    } last_code; /* the segment of `file` that held the last offset to be looked up, if that was code */
    struct found_file *copies[MAX_COPIES]; /* debug files and the like, which have what `file` lacks */
    const char *refused;
    struct found_file *archive; /* when the image is bytecode, or an archive whose members are mapped */
    struct found_file *mini;    /* the ELF file inside .gnu_debugdata */
    struct buffer supplied, mini_content;
    struct buffer debug_frame, mini_debug_frame; /* when they had to be expanded */
    VEC(struct runtime_data) runtime_data;
    struct symbol_table *symbols[SYMBOL_SOURCE_COUNT];
    struct added_names added;
    struct line_index *lines;
};

struct loaded_module {
    const char *name; /* in brackets */
    uint64_t start;
    uint64_t size;
    struct image *image; /* NULL until it is hit */
};

struct image_set {
    struct image_search search;
    struct recording_origin origin;
    struct sample_time time;
    unsigned unproven_files, edited_sources;
    struct map checked_sources; /* by the hash of the path */
    VEC(struct image *) images;
    struct map index; /* by kind, path and pid */
    struct arena memory;
    struct kernel_names *kernel;
    struct image *latest_kernel;
    struct image *live_kernel;
    VEC(struct loaded_module) modules;
    struct folder_index folders;
    /* The processes that last mapped a file or led to one, the latest first. When one in a container is gone,
     * its parent is usually among them. */
    uint32_t recent_pids[16];
    size_t unloaded_count;
    uint32_t
        first_variant; /* above those of freed images, which a trace's reader must not take for new ones */
};

/* The image's own file if it has the section, or else another copy that has, or NULL. */
const struct found_file *search_copy_with(struct image *image, enum section_name section);
/* What to add to an address of one of those, to get the image's own. prelink moves a program but not its
 * debug file. */
uint64_t image_bias_of(struct image *image, const struct elf_file *copy);
/* Lists the debug folders at the first call. */
struct folder_index *image_set_folders(struct image_set *set);
/* Whether a mapping's path names a file that is still there. */
bool mapping_has_file(const char *path);
/* Maps the archive that `image` names; none when it is not found. */
struct bytes search_archive(struct image *image);
/* The file that dwz moved shared debug information to. The caller frees it. */
struct found_file *search_supplement(struct image *image, const char *path, const struct build_id *id);
/* Borrows the content. Gives NULL unless it is an ELF file. */
struct found_file *found_file_parse(const struct image *image, struct bytes content);
void found_file_free(struct found_file *found);

/* provenance.c */
struct fingerprint fingerprint_of(const struct elf_file *file);
/* Tells the user of a file that was taken by its name alone. */
void report_unproven(struct image *image, const struct found_file *found);

/* The ELF file inside .gnu_debugdata, or NULL. */
const struct elf_file *image_mini_debug_info(struct image *image);
void image_set_remember_pid(struct image_set *set, uint32_t pid);
void line_index_free(struct line_index *index);
void image_release(struct image *image);
uint64_t image_key(const struct image_identity *identity);

static inline bool has_section(const struct elf_file *file, enum section_name name)
{
    return file && file->sections[name].bytes.size;
}

static inline bool image_has_changed(const struct image *image)
{
    return image->state->file && elf_file_has_changed(&image->state->file->elf);
}
