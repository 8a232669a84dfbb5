/* What every reader of a file format is given, and what it tells of the file. */
#pragma once

#include "base/file.h"
#include "decode/model/event.h"

struct source_summary {
    const char *format; /* "eprof", "perf.data", "simpleperf" or "snapshot" */
    uint32_t version;   /* of an eprof trace */
    bool finished;      /* false when the recording was cut off */
    uint64_t size;
    uint64_t damaged_bytes;
    uint64_t unknown_records;
    uint64_t sample_records;  /* as the file stores them: without those that reading it makes */
    uint64_t repaired_stacks; /* failed unwinds that the host's files completed */
};

struct source {
    const char *path; /* "-" is standard input */
    struct catalog *catalog;
    const struct notifier *notifier; /* hears of damage, and of what was skipped; may be NULL */
    const char *kcore;               /* a copy of /proc/kcore, for instruction trace; may be NULL */
    struct file_meter *meter;        /* of a mapped file, for the readers; or NULL */
    struct source_summary summary;
    /* If this has a sink, a trace is first read into that, for a stage that must know what is to come. */
    struct {
        struct event_sink sink;
        struct catalog *catalog;
    } preview;
    /* Traces may be joined in one file. Reading one moves this to the next, or to 0 after the last. */
    size_t offset;
    struct buffer piped; /* standard input or an expanded file, while it has traces left */
};
