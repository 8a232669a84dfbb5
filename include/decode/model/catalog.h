/* The tables that events refer to: strings, images, functions, frames, stacks, threads, event types and
 * facts about the recording. Each entry is interned, so equal ids mean equal things, and its id is its
 * index in the table. Entry 0 of the tables of strings, functions, frames, stacks and threads stands for
 * "none".
 *
 * A long recording is a series of segments. Those five tables start again in each, so an id lasts only
 * for its segment. Whatever outlives a segment, such as an open wait, pins its stack.
 *
 * Interning gives 0 and sets `failed`, which stays set, when memory runs out. It may move a table, but
 * never a string. */
#pragma once

#include "base/macros.h"
#include "base/string_table.h"
#include "decode/elf/image.h"
#include "decode/model/cut.h"
#include "decode/model/event_type.h"

typedef uint32_t string_id;
typedef uint32_t function_id;
typedef uint32_t frame_id;
typedef uint32_t stack_id;
typedef uint32_t thread_id;
typedef uint32_t pin_id;

struct function {
    uint32_t image;
    string_id name; /* mangled; 0 when only its bounds are known, from its unwind entry */
    uint64_t start; /* an offset in the image */
    uint64_t size;  /* 0 where a trace leaves it to the image's file */
};

/* Traces store these numbers. */
enum frame_kind {
    FRAME_NATIVE,
    FRAME_KERNEL,
    FRAME_JIT, /* its address may hold another function later */
    FRAME_INTERPRETED,
    FRAME_SYNTHETIC, /* it stands for no code */
    FRAME_KIND_COUNT
};

struct frame {
    uint64_t offset; /* in the image; the address itself when there is no image */
    uint32_t image;
    function_id function; /* 0 until it is named, and when nothing names it */
    bool is_return;       /* `offset` follows a call, so the call itself is at offset - 1 */
    enum frame_kind kind;
};

/* The source line of a frame in JIT code, which only the recorder can know. */
struct frame_line {
    frame_id frame;
    string_id file;
    uint32_t line;
};

/* Stacks form a prefix tree, in which a parent's id is below its children's. The ids below CUT_LIMIT are
 * its roots and have no frame: stack 0 is the root of whole stacks, stack N of those cut for reason N. */
struct stack {
    stack_id parent;
    frame_id frame;
    uint32_t depth : 27; /* the number of frames */
    uint32_t cut : 5;    /* an enum cut_reason */
};

/* A thread under one name: renaming it makes another entry. */
struct thread {
    uint32_t pid;
    uint32_t tid;
    string_id name;
    string_id process_name;
    uint32_t input; /* which of several merged recordings it ran in; their pids and tids may be alike */
};

struct fact {
    const char *key;
    const char *value;
};

/* The keys of facts. Numbers are in decimal, and times in nanoseconds. */
#define FACT_ARCH "arch" /* of the kernel, by struct arch's name */
#define FACT_HOST "host"
#define FACT_KERNEL "kernel"
#define FACT_RECORDER "recorder"     /* "eprof 1.2.3", "perf 6.1", "simpleperf" */
#define FACT_COMMAND "command"       /* the recorder's command line */
#define FACT_CALL_GRAPH "call_graph" /* the mode's name */
#define FACT_CPUS "cpus"
#define FACT_CLUSTERS "clusters" /* "armv8_cortex_a55:0-3 armv8_cortex_a76:4-7" */
#define FACT_DATE "date"         /* since 1970, at FACT_START */
#define FACT_UPTIME "uptime"     /* on the clock that counts suspended time too, at FACT_START */
#define FACT_START "start"       /* on the samples' clock */
#define FACT_CPU_ID "cpu_id"     /* on arm64, the first CPU's MIDR in hexadecimal */
#define FACT_PAC_MASK "pac_mask"
#define FACT_COUNTED_TIME "counted_time" /* coverage.h reads this and the next three */
#define FACT_SAMPLED_TIME "sampled_time"
#define FACT_UNSAMPLED_PREFIX "unsampled_"
#define FACT_LEFT_RUNNING "left_running"
#define FACT_SETUID_EXECS "setuid_execs"
#define FACT_INSTRUCTION_TRACE \
    "instruction_trace"            /* how it was recorded; the functions then serve as symbols */
#define FACT_WALL_TIME "wall_time" /* only a finished recording has this and the next two */
#define FACT_CPU_TIME "cpu_time"
#define FACT_RECORDER_CPU_TIME "recorder_cpu_time"
#define FACT_HELD_TIME "held_time"     /* how long ptrace kept running threads stopped, summed over them */
#define FACT_EXIT_STATUS "exit_status" /* the command's, as a shell gives it; absent if it had not ended */
#define FACT_ENDING "ending"           /* why the recording ended: one of the words below */
#define FACT_FAILURE "failure"         /* with ENDING_FAILURE, the message */
/* Why a flight recorder saved this trace. What came before FACT_START is then no part of it. */
#define FACT_SAVED_ON "saved_on"
#define FACT_HEAP_INTERVAL \
    "heap_interval"                    /* the mean bytes between samples of the heap, if it was recorded */
#define FACT_HEAP_LOST "heap_lost"     /* sampled blocks that found no room in the ring */
#define FACT_HEAP_UNSEEN "heap_unseen" /* a program that ran without the library */
#define FACT_HEAP_UNSEEN_COUNT "heap_unseen_count"

/* Instruction trace: how long the threads ran, how much of that has no trace, and in how many stretches. */
#define FACT_RUNNING_TIME "running_time"
#define FACT_UNTRACED_TIME "untraced_time"
#define FACT_TRACE_GAPS "trace_gaps"
#define FACT_TRACE_TICKS "trace_ticks" /* a timestamp of the trace's, and its time on the samples' clock */
#define FACT_TRACE_TICKS_AT "trace_ticks_at"

#define ENDING_EXIT "exit"         /* the command, or the last target, ended by itself */
#define ENDING_DURATION "duration" /* eprof then ended the command, so its exit status is not its own */
#define ENDING_SIGNAL "signal"     /* eprof was told to stop */
#define ENDING_HANG_UP "hang-up"   /* the connection to the user was lost */
#define ENDING_FAILURE "failure"   /* the recorder could not go on, as on a full disk */

struct catalog {
    struct image_set *images;
    struct string_table strings;
    VEC(struct function) functions;
    VEC(struct frame) frames;
    VEC(struct frame_line) lines;
    VEC(struct stack) stacks;
    VEC(struct thread) threads;
    VEC(struct event_type) event_types;
    VEC(struct fact) facts;
    uint32_t segment;     /* counts from 0 */
    uint32_t input;       /* which of several merged recordings is being read */
    size_t pinned_stacks; /* how many stacks this segment began with */
    bool input_has_waits; /* that recording defines an event type for them, even if none occurred */
    bool failed;

    size_t named_frames; /* how many catalog_name_frames has seen */
    VEC(struct pin) pins;
    VEC(char *) fact_values; /* these own what the facts point to */
    pin_id free_pin;
    struct map function_index, frame_index, line_index, stack_index, thread_index;
    struct arena lasting_memory;
};

/* Call catalog_free even when it fails. */
enum status catalog_init(struct catalog *catalog, const struct image_search *search, struct error *error);
void catalog_free(struct catalog *catalog);
/* Forgets all but images, event types, facts and pinned stacks. */
void catalog_next_segment(struct catalog *catalog);
/* Call it between merged recordings. It forgets the facts, and keeps later threads apart from earlier ones.
 */
void catalog_next_input(struct catalog *catalog);

/* A pin holds a stack, with its names, through any number of segments. Pin 0 holds stack 0. */
pin_id catalog_pin(struct catalog *catalog, stack_id stack);
/* The id of the pin's stack in the present segment. */
stack_id catalog_pinned(const struct catalog *catalog, pin_id pin);
/* Frees the pin, and gives its stack's id in the present segment. */
stack_id catalog_unpin(struct catalog *catalog, pin_id pin);

/* The text ends at its first NUL, if it has one. */
string_id catalog_string(struct catalog *catalog, struct bytes text);
string_id catalog_name(struct catalog *catalog, const char *name);
function_id catalog_function(struct catalog *catalog, const struct function *function);
/* A frame is identified without its function, unless it is JIT code or interpreted, where places are shared.
 */
frame_id catalog_frame(struct catalog *catalog, const struct frame *frame);
/* Hastens a catalog_frame that comes soon. */
void catalog_prefetch_frame(const struct catalog *catalog, const struct frame *frame);
void catalog_set_line(struct catalog *catalog, struct frame_line line);
/* Its line is 0 when the frame has none. */
struct frame_line catalog_line(const struct catalog *catalog, frame_id frame);
/* The frame that stands for no code, and has this name. */
frame_id catalog_synthetic_frame(struct catalog *catalog, const char *name);
stack_id catalog_stack(struct catalog *catalog, stack_id parent, frame_id frame);
/* Sets `input` to the catalog's. */
thread_id catalog_thread(struct catalog *catalog, const struct thread *thread);
/* Event types count from 0, and are identified by name, kind, unit and origin. Copies the strings. */
uint32_t catalog_event_type(struct catalog *catalog, const struct event_type *type);

/* Frees the key's earlier value. */
void catalog_set_fact(struct catalog *catalog, const char *key, const char *value);
void catalog_set_number(struct catalog *catalog, const char *key, uint64_t value);
/* NULL, or 0, when it is not known. */
const char *catalog_fact(const struct catalog *catalog, const char *key);
uint64_t catalog_number(const struct catalog *catalog, const char *key);

/* The name under which an image's functions merge; "" for image 0. */
const char *library_name(const struct catalog *catalog, uint32_t image);

static inline const char *catalog_text(const struct catalog *catalog, string_id id)
{
    return catalog->strings.items[id];
}

static inline enum frame_kind frame_kind_of(const struct image *image, bool is_kernel)
{
    if (is_kernel || !image)
        return is_kernel ? FRAME_KERNEL : FRAME_NATIVE;
    return image->identity.kind == IMAGE_JIT ? FRAME_JIT
           : image->is_bytecode              ? FRAME_INTERPRETED
                                             : FRAME_NATIVE;
}

/* The frame, as yet unnamed, at an offset in an image, whose id may be 0. */
static inline struct frame frame_in_image(const struct catalog *catalog, uint32_t image, uint64_t offset,
                                          bool is_return, bool is_kernel)
{
    return (struct frame){offset, image, 0, is_return,
                          frame_kind_of(image_set_get(catalog->images, image), is_kernel)};
}

/* The offset that names a frame: inside the call, for a return address. */
static inline uint64_t frame_lookup_offset(const struct frame *frame)
{
    return frame->offset - frame->is_return;
}
