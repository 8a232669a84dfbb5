/* One pass of the search for an image's files. search_places.c knows where to look, and search.c judges
 * what is there. Every function that gives a bool gives true when the pass is over. */
#pragma once

#include "decode/elf/image_state.h"

#include <limits.h>

enum search_goal {
    GOAL_FILE,
    GOAL_DEBUG_FILE,
    GOAL_ARCHIVE,
    GOAL_BYTECODE,
    GOAL_SUPPLEMENT,
};

/* What shows that a candidate is the right file, when there is no build ID to compare. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_NAME,  /* it has the image's name, in a place that the user or the trace gave */
    EVIDENCE_INODE, /* it is the mapped file, if its inode agrees */
    EVIDENCE_PROVEN,
};

struct search {
    struct image *image;
    enum search_goal goal;
    enum section_name wanted; /* of a debug file */
    bool saw_useful_copy;     /* one that lacks that section, but has another that the image's file lacks */
    const char *path;         /* the image's, or its archive's */
    const char *member;       /* in the archive, or NULL */
    struct build_id build_id;
    const char *link; /* from .gnu_debuglink, or NULL */
    uint32_t link_crc;
    struct found_file *found;
    const char *refused;
    struct build_id refused_id;
    const char *unreadable; /* the first likely file that could not be opened or mapped */
    int unreadable_cause;
};

bool search_all_places(struct search *search);
/* Takes over the descriptor, which may be -1. */
bool search_offer(struct search *search, int fd, const char *path, enum evidence evidence);
/* Remembers why a file that is there cannot be read, in case the pass finds no other. */
void search_note_unreadable(struct search *search, const char *path, int cause);
/* Offers a copy of what the image's process has loaded. */
bool search_offer_memory(struct search *search);

/* The segments of a mapped ELF file, at their file offsets, to be released by file_unmap; none on failure.
 * `bias` is how far the loader moved the file. */
struct bytes loaded_copy_make(const struct live_system *live, const struct mapped_file *mapped,
                              uint64_t *bias);

/* The program headers of an ELF file that a process has loaded. The caller frees `file`. */
struct loaded_headers {
    uint8_t first_page[4096];
    struct elf_file file;
    uint64_t bias;
};
bool loaded_headers_read(struct loaded_headers *headers, const struct live_system *live, uint32_t pid,
                         uint64_t address);

enum text_origin {
    TEXT_GENERATED,
    TEXT_OF_FILE,
    TEXT_UNPACKED /* from the process's program */
};
/* Unless the code is generated, rewrites an anonymous mapping as one of its file, whose name goes in `path`.
 */
enum text_origin moved_text_find(const struct live_system *live, struct mapped_file *mapped,
                                 char path[PATH_MAX]);
