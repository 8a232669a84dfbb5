/* What only a recorder asks of the machine. tests/cli/test_machine.py has what a file can show. */
#include "arch/list.h"
#include "decode/machine/machine.h"
#include "decode/runtime/runtimes.h"
#include "harness.h"

enum {
    PID = 10,
    MAX_SAMPLES = 8,
    SAMPLED_ID = 1,
    SECOND_ID = 2,
    OFF_CPU_ID = 3
};

struct rig {
    struct catalog catalog;
    struct machine *machine;
    struct event samples[MAX_SAMPLES];
    size_t sample_count;
};

static enum status keep_sample(void *context, const struct event *event, struct error *error)
{
    struct rig *rig = context;
    if (rig->sample_count == MAX_SAMPLES)
        return FAIL(error, STATUS_LIMIT, "too many samples");
    if (event->kind == EVENT_SAMPLE)
        rig->samples[rig->sample_count++] = *event;
    return STATUS_OK;
}

static void rig_start(struct rig *rig)
{
    *rig = (struct rig){0};
    CHECK_EQ(catalog_init(&rig->catalog, NULL, NULL), STATUS_OK);
    rig->machine = machine_create(&(struct machine_config){
        .catalog = &rig->catalog, .sink = {keep_sample, rig}, .kernel = &arm64_arch});
    CHECK(rig->machine);
    struct stream_config stream = {
        .name = "cycles",
        .attr = {.sample_type =
                     SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU | SAMPLE_CALLCHAIN,
                 .flags = ATTR_SAMPLE_ID_ALL | ATTR_CONTEXT_SWITCH},
    };
    CHECK_EQ(machine_add_stream(rig->machine, &stream, NULL), STATUS_OK);
    stream.role = STREAM_OFF_CPU;
    CHECK_EQ(machine_add_stream(rig->machine, &stream, NULL), STATUS_OK);
    CHECK_EQ(machine_add_event_id(rig->machine, OFF_CPU_ID, 1, NULL), STATUS_OK);
}

static void rig_stop(struct rig *rig)
{
    machine_destroy(rig->machine);
    catalog_free(&rig->catalog);
}

static void feed(struct rig *rig, uint32_t type, uint16_t misc, const uint64_t *words, size_t count)
{
    const struct perf_record record = {type, misc, {(const uint8_t *)words, count * sizeof *words}};
    CHECK_EQ(machine_feed(rig->machine, &record, NULL), STATUS_OK);
}

/* In a function at 0x1000, called from 0x2000. */
static void feed_sample(struct rig *rig, uint64_t id, uint64_t tid, uint64_t cpu, uint64_t time)
{
    const uint64_t words[] = {id, 0x1000, tid << 32 | PID, time, cpu, 3, CONTEXT_USER, 0x1000, 0x2000};
    feed(rig, RECORD_SAMPLE, MODE_USER, words, COUNT_OF(words));
}

static void feed_switch(struct rig *rig, uint16_t misc, uint64_t time)
{
    const uint64_t words[] = {(uint64_t)PID << 32 | PID, time, 0, OFF_CPU_ID};
    feed(rig, RECORD_SWITCH, misc, words, COUNT_OF(words));
}

TEST(a_thread_attached_twice_counts_once)
{
    struct rig rig;
    rig_start(&rig);
    machine_config(rig.machine)->threads_attached_twice = true;
    for (uint64_t time = 1; time <= 2; time++) {
        feed_sample(&rig, SAMPLED_ID, 11, 0, time);
        feed_sample(&rig, SECOND_ID, 11, 0, time);
    }
    CHECK_EQ(rig.sample_count, 2);
    feed_sample(&rig, SECOND_ID, 11, 1, 3);
    feed_sample(&rig, SECOND_ID, 12, 0, 3);
    CHECK_EQ(rig.sample_count, 4);
    CHECK_EQ(machine_counts(rig.machine)->sample_records, 4);
    rig_stop(&rig);
}

TEST(a_blocked_thread_keeps_its_stack_into_a_new_segment)
{
    struct rig rig;
    rig_start(&rig);
    feed_sample(&rig, OFF_CPU_ID, PID, 0, 100);
    feed_switch(&rig, MISC_SWITCH_OUT, 101);
    CHECK_EQ(rig.sample_count, 0);
    CHECK_EQ(machine_next_segment(rig.machine, NULL), STATUS_OK);
    feed_switch(&rig, 0, 400);

    CHECK_EQ(rig.sample_count, 1);
    const struct event *blocked = &rig.samples[0];
    CHECK_EQ(rig.catalog.event_types.items[blocked->sample.event_type].kind, TYPE_WAIT);
    CHECK_EQ(blocked->sample.period, 299);
    CHECK_EQ(rig.catalog.threads.items[blocked->thread].tid, PID);
    const struct stack *leaf = &rig.catalog.stacks.items[blocked->sample.stack];
    CHECK_EQ(leaf->depth, 2);
    CHECK_EQ(rig.catalog.frames.items[leaf->frame].offset, 0x1000);
    CHECK_EQ(rig.catalog.frames.items[rig.catalog.stacks.items[leaf->parent].frame].offset, 0x2000);
    rig_stop(&rig);
}

TEST(a_stack_is_built_anew_in_a_new_segment)
{
    struct rig rig;
    rig_start(&rig);
    feed_sample(&rig, SAMPLED_ID, PID, 0, 1);
    CHECK_EQ(machine_next_segment(rig.machine, NULL), STATUS_OK);
    feed_sample(&rig, SAMPLED_ID, PID, 0, 2);
    CHECK(rig.samples[1].sample.stack < rig.catalog.stacks.count);
    CHECK(rig.samples[1].thread < rig.catalog.threads.count);
    CHECK_EQ(rig.catalog.stacks.items[rig.samples[1].sample.stack].depth, 2);
    rig_stop(&rig);
}

TEST(only_a_clocks_longer_periods_are_merged_ticks)
{
    struct rig rig;
    rig_start(&rig);
    const struct stream_config clock = {.name = "cpu-clock",
                                        .attr = {.type = PERF_TYPE_SOFTWARE,
                                                 .config = PERF_SW_CPU_CLOCK,
                                                 .sample_period = 999,
                                                 .sample_type = SAMPLE_IDENTIFIER | SAMPLE_PERIOD,
                                                 .flags = ATTR_FREQ}};
    struct stream_config cycles = clock;
    cycles.attr.type = PERF_TYPE_HARDWARE;
    const struct stream_config *const added[] = {&clock, &cycles};
    for (size_t i = 0; i < COUNT_OF(added); i++) {
        const uint64_t id = OFF_CPU_ID + 1 + i;
        CHECK_EQ(machine_add_stream(rig.machine, added[i], NULL), STATUS_OK);
        CHECK_EQ(machine_add_event_id(rig.machine, id, 2 + i, NULL), STATUS_OK);
        for (uint64_t ticks = 1; ticks <= 3; ticks++)
            feed(&rig, RECORD_SAMPLE, MODE_USER, (const uint64_t[]){id, ticks * 1001001}, 2);
    }
    CHECK_EQ(rig.sample_count, 6);
    CHECK_EQ(machine_counts(rig.machine)->merged_ticks, 0 + 1 + 2);
    rig_stop(&rig);
}

TEST(exited_processes_are_forgotten)
{
    struct task_table table = {0};
    for (uint32_t pid = 100; pid < 20000; pid += 2) {
        CHECK(tasks_get(&table, pid, pid + 1));
        tasks_exit(&table, tasks_find(&table, pid));
        tasks_exit(&table, tasks_find(&table, pid + 1));
    }
    CHECK(table.tasks.count <= LINGERING_TASKS + 1);
    tasks_free(&table);
}

/* Gives the id of the file's image, which holds the code of feed_sample. */
static uint32_t map_program(struct rig *rig, uint32_t pid, const char *path)
{
    const struct mapped_file file = {path, pid, .start = 0x1000, .end = 0x3000, .inode = 7};
    CHECK_EQ(machine_map(rig->machine, &file, 0, NULL), STATUS_OK);
    return tasks_find(machine_tasks(rig->machine), pid)->process->space.mappings.items[0].image->id;
}

static void end_process(struct rig *rig, uint32_t pid)
{
    CHECK_EQ(machine_exit(rig->machine, &(struct record_origin){.pid = pid, .tid = pid}, NULL), STATUS_OK);
}

static size_t unload_each_second(struct rig *rig, uint64_t from, uint64_t to)
{
    size_t unloaded = 0;
    for (uint64_t second = from; second <= to; second++)
        unloaded = machine_unload_images(rig->machine, second * NS_PER_SECOND);
    return unloaded;
}

TEST(an_image_is_freed_some_time_after_its_last_process)
{
    struct rig rig;
    rig_start(&rig);
    const uint32_t program = map_program(&rig, PID, "/program");
    const uint32_t server = map_program(&rig, PID + 1, "/server");
    end_process(&rig, PID);
    CHECK_EQ(unload_each_second(&rig, 1, 5), 0);
    CHECK_EQ(map_program(&rig, PID + 2, "/program"), program);
    end_process(&rig, PID + 2);
    CHECK_EQ(unload_each_second(&rig, 6, 30), 1);
    CHECK_EQ(machine_next_segment(rig.machine, NULL), STATUS_OK);
    CHECK(!image_set_get(rig.catalog.images, program));
    feed_sample(&rig, SAMPLED_ID, PID, 0, 1);
    CHECK_EQ(map_program(&rig, PID + 3, "/server"), server);

    /* The inode may hold another program by now, which a reader must be able to tell from the first. */
    const struct image *again = image_set_get(rig.catalog.images, map_program(&rig, PID + 4, "/program"));
    CHECK(again->id > server && again->identity.variant > 0);
    rig_stop(&rig);
}

TEST(a_pinned_stack_keeps_its_image)
{
    struct rig rig;
    rig_start(&rig);
    const uint32_t program = map_program(&rig, PID, "/program");
    feed_sample(&rig, SAMPLED_ID, PID, 0, 1);
    const pin_id pin = catalog_pin(&rig.catalog, rig.samples[0].sample.stack);
    end_process(&rig, PID);
    CHECK_EQ(unload_each_second(&rig, 1, 30), 1);
    CHECK_EQ(machine_next_segment(rig.machine, NULL), STATUS_OK);
    CHECK(image_set_get(rig.catalog.images, program));
    catalog_unpin(&rig.catalog, pin);
    CHECK_EQ(machine_next_segment(rig.machine, NULL), STATUS_OK);
    CHECK(!image_set_get(rig.catalog.images, program));
    rig_stop(&rig);
}

TEST(hardware_trace_keeps_every_image)
{
    struct rig rig;
    rig_start(&rig);
    machine_config(rig.machine)->emit_mappings = true;
    map_program(&rig, PID, "/program");
    end_process(&rig, PID);
    CHECK_EQ(unload_each_second(&rig, 1, 30), 0);
    rig_stop(&rig);
}

TEST(frames_in_bytecode_are_interpreted)
{
    struct image_set *set = image_set_create(&(struct image_search){.runtimes = all_runtimes});
    const struct image *dex = image_set_intern(set, &(struct image_identity){.path = "/a/base.vdex"});
    const struct image *native = image_set_intern(set, &(struct image_identity){.path = "/base.apk!/x.so"});
    CHECK_EQ(frame_kind_of(dex, false), FRAME_INTERPRETED);
    CHECK_EQ(frame_kind_of(native, false), FRAME_NATIVE);
    image_set_destroy(set);
}

static bool give_copy(void *context, size_t used, bool needs_copy, struct bytes *copy)
{
    (void)used;
    *copy = (struct bytes){context, 2 * sizeof(uint64_t)};
    return needs_copy;
}

static enum status keep_first_stack_word(void *context, const struct event *event, struct error *error)
{
    (void)error;
    if (event->kind == EVENT_SAMPLE && event->sample.detail && event->sample.detail->failed_unwind) {
        struct cursor stack = cursor_over(event->sample.detail->failed_unwind->stack);
        *(uint64_t *)context = cursor_u64(&stack);
    }
    return STATUS_OK;
}

TEST(a_lent_stack_that_is_kept_comes_from_its_lasting_copy)
{
    struct rig rig;
    rig_start(&rig);
    uint64_t kept_word = 0;
    machine_config(rig.machine)->sink = (struct event_sink){keep_first_stack_word, &kept_word};
    machine_config(rig.machine)->keep_failed_unwinds = true;
    const struct stream_config stream = {
        .name = "with stacks",
        .attr = {.sample_type = SAMPLE_IDENTIFIER | SAMPLE_TID | SAMPLE_REGS_USER | SAMPLE_STACK_USER,
                 .sample_regs_user = BIT(31) | BIT(32)}};
    CHECK_EQ(machine_add_stream(rig.machine, &stream, NULL), STATUS_OK);
    CHECK_EQ(machine_add_event_id(rig.machine, SECOND_ID, 2, NULL), STATUS_OK);
    const struct mapped_file absent = {.pid = PID, .start = 0x1000, .end = 0x2000, .path = "/absent.so"};
    CHECK_EQ(machine_map(rig.machine, &absent, 0, NULL), STATUS_OK);

    const uint64_t overwritten[] = {0x1111, 0};
    uint64_t original[] = {0x1234, 0};
    const struct stack_loan loan = {
        {(const uint8_t *)overwritten, sizeof overwritten}, give_copy, .context = original};
    /* The id, the task, the 64-bit ABI, sp, pc, and a stack copy of no bytes. */
    const uint64_t words[] = {SECOND_ID, (uint64_t)PID << 32 | PID, 2, 0x8000, 0x1100, 0};
    const struct perf_record record = {RECORD_SAMPLE, MODE_USER, {(const uint8_t *)words, sizeof words}};
    CHECK_EQ(machine_feed_lent(rig.machine, &record, &loan, NULL), STATUS_OK);
    CHECK_EQ(kept_word, 0x1234);
    rig_stop(&rig);
}
