/* What the files of decode/elf share about images. Nothing outside that folder includes this. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "decode/elf/elf_file.h"
#include "decode/elf/folder_index.h"
#include "decode/elf/runtime.h"

struct found_file {
    struct elf_file elf;
    struct bytes mapping; /* of the whole file or archive; none for supplied content */
    uint64_t modified_at; /* in nanoseconds since 1970; 0 when unknown */
    bool is_unproven;     /* only its name says that it is the recorded file */
    char path[];
};

struct image_state {
    struct image_identity given;                    /* the identity before the search completed it */
    struct mapped_file first_mapping, last_mapping; /* either's process may lead to the file */
    uint32_t predecessors; /* images of the same name that were in use when this one was made */
    uint64_t used_at;
    bool is_used;
    bool is_deleted;
    bool is_retired; /* later mappings of the same name are another image */
    bool file_searched, debug_file_searched, mini_loaded, symbols_loaded;
    struct found_file *file;
    struct found_file *debug_file;
    const char *refused;
    struct found_file *archive; /* when the image is an archive whose members are mapped */
    struct found_file *mini;    /* the ELF file inside .gnu_debugdata */
    struct buffer supplied, mini_content;
    struct buffer debug_frame, mini_debug_frame; /* when they had to be expanded */
    struct symbol_table *symbols;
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

#define EACH_RUNTIME(each, set) \
    for (const struct runtime *const *(each) = (set)->search.runtimes; (each) && *(each); (each)++)

/* Runs at most once. Gives the image's own file when there is no better one, or NULL. */
const struct elf_file *search_debug_file(struct image *image);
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

static inline bool image_is_kernel_code(const struct image *image)
{
    return image->identity.kind == IMAGE_KERNEL || image->identity.kind == IMAGE_MODULE;
}
