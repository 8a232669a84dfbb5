/* What the files behind file.h share. A file is read in two passes. The survey gathers what describes
 * the recording, wherever that lies, and the replay then feeds the kernel's records to the machine.
 *
 * A function that gives no status sets `catalog->failed` when memory runs out. */
#pragma once

#include "decode/kernel/counter_clock.h"
#include "decode/machine/machine.h"
#include "decode/perf_data/file.h"
#include "decode/perf_data/walk.h"

struct file_event {
    struct perf_attr attr;
    const char *name;   /* NULL until the file tells */
    const char *format; /* a tracepoint's, or NULL */
};

struct stored_symbol {
    uint64_t address; /* the meaning depends on the file's type */
    uint64_t size;
    const char *name;
};

/* simpleperf's numbers. */
enum stored_type {
    STORED_KERNEL,
    STORED_MODULE,
    STORED_ELF,
    STORED_DEX,
    STORED_SYMBOL_MAP,
};

#define UNKNOWN_OFFSET UINT64_MAX

/* What the recording holds about one of the device's files. */
struct stored_file {
    const char *path;
    struct build_id build_id;
    uint64_t type;        /* an enum stored_type, when there are symbols */
    uint64_t text_start;  /* the lowest executable address, in the symbols' terms */
    uint64_t text_offset; /* where that lies in the file, or in a module's memory */
    VEC(struct stored_symbol) symbols;
    bool is_sorted;
    struct bytes content;
};

struct aux_payload {
    uint64_t source; /* the CPU, or the thread */
    uint64_t offset; /* in the queue's stream */
    uint32_t queue;
    uint32_t cpu;
    uint32_t tid;
    struct bytes data;
    bool is_claimed;
};

struct aux_state {
    uint32_t format; /* 0 when the file has no AUX data */
    struct bytes info;
    struct counter_clock clock;
    VEC(struct aux_payload) payloads;
    bool is_compressed;
    const struct aux_payload *expanded_payload;
    struct buffer expanded;
    uint64_t missing_bytes;
};

struct simpleperf_state {
    bool traces_off_cpu;
    uint64_t end_date;
    struct bytes kallsyms;
    struct bytes initial_records;
    struct bytes debug_file_list;
    struct map file_by_dso_id; /* to an index in `files`, plus 1 */
    struct map named_images;   /* a set: where a file's symbols already are */
};

struct reader {
    const char *path;
    const struct source *source;
    struct catalog *catalog;
    struct source_summary *summary;
    struct machine *machine;
    struct arena memory;

    struct bytes data;
    bool is_pipe;
    bool is_simpleperf;
    bool has_sibling_files;
    uint64_t declared_losses; /* the recorder's own total, which includes what LOST records tell */

    VEC(struct file_event) events;
    size_t id_count;
    struct map event_by_id; /* to an index, plus 1 */
    VEC(struct stored_file) files;
    struct map file_by_path; /* from a hash to an index, plus 1 */
    struct aux_state aux;
    struct simpleperf_state simpleperf;
};

/* header.c: finds the data, and reads the attrs and features. */
enum status header_read(struct reader *reader, struct bytes content, struct error *error);

/* features.c */
void feature_read(struct reader *reader, uint64_t feature, struct bytes content);
void build_id_read(struct reader *reader, const struct perf_record *record);
/* A copy of the text up to its first NUL, which lasts as long as the reader. */
const char *reader_keep_text(struct reader *reader, struct bytes text);
/* Keeps a buffer's text likewise, and frees the buffer. */
const char *reader_take_text(struct reader *reader, struct buffer *text);
struct bytes reader_keep(struct reader *reader, struct bytes bytes);
/* Sets a fact, unless the value is empty. */
void reader_set_fact(struct reader *reader, const char *key, struct bytes value);

/* events.c */
void events_add(struct reader *reader, struct bytes attr, struct bytes ids);
void events_add_id(struct reader *reader, uint64_t id, uint64_t index);
/* Names the events with this type and config that have no name yet. */
void events_name(struct reader *reader, uint64_t type, uint64_t config, struct bytes name);
void events_read_tracing_data(struct reader *reader, struct bytes data);
/* Makes a stream of each event. */
enum status events_start(struct reader *reader, struct error *error);

/* stored_files.c. Finds or adds a file, which moves the others. Gives NULL when memory runs out. */
struct stored_file *stored_file_get(struct reader *reader, struct bytes path);
void stored_file_add_symbol(struct reader *reader, struct stored_file *file, uint64_t address, uint64_t size,
                            struct bytes name);
/* A machine hook: gives a mapping the build ID that the file lists for its path. */
void stored_file_complete_mapping(void *context, struct mapped_file *mapped);
/* Enters one of simpleperf's mappings, and gives its image the stored symbols. */
enum status stored_file_map(struct reader *reader, const struct perf_mapping *mapping, uint64_t time,
                            struct error *error);

/* simpleperf.c */
void simpleperf_read_feature(struct reader *reader, uint64_t feature, struct bytes content);
void simpleperf_survey(struct reader *reader, const struct perf_record *record);

/* aux_data.c */
void aux_survey(struct reader *reader, const struct file_record *next);
enum status aux_start(struct reader *reader, struct error *error);
/* A machine hook: gives an AUX record its data. */
enum status aux_record(void *context, const struct record_origin *origin, struct event *event,
                       struct error *error);
enum status aux_finish(struct reader *reader, uint64_t time, struct error *error);

/* replay.c */
enum status replay(struct reader *reader, struct error *error);
