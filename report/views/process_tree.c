/* `report --processes`. The runs of one program by one parent make a row, whatever their arguments. */
#include "base/file.h"
#include "base/parse.h"
#include "decode/model/event_words.h"
#include "report/views/stalls.h"

#include <fnmatch.h>

enum {
    MAX_DEPTH = 24,
    CHILDREN_SHOWN = 12
};

struct times {
    uint64_t wall;
    uint64_t cpu;
};

struct command {
    uint32_t parent;
    uint32_t depth;
    const char *name;
    const struct program_run *longest;
    uint64_t count;
    uint64_t argument_lists; /* how many different ones are known */
    struct times own;
    struct times children; /* the wall time of its children, and the CPU time of all its descendants */
};

struct tree {
    const struct stall_view *view;
    VEC(struct command) commands; /* the first is the root */
    uint32_t *of_runs;
    uint32_t *order; /* by parent, and the longest first */
    struct map index;
    struct string_table names;
    struct buffer text;
    bool failed;
};

static struct bytes arguments_of(const struct process_list *list, const struct program_run *run)
{
    if (!run->arguments)
        return (struct bytes){0};
    return (struct bytes){(const uint8_t *)list->arguments.items[run->arguments - 1],
                          list->arguments.sizes.items[run->arguments - 1]};
}

static bool runs_scripts(const char *program)
{
    static const char *const patterns[] = {"sh",   "[bdm]ash", "ash",  "zsh",  "*ksh",    "python*",
                                           "perl", "ruby",     "node", "lua*", "busybox", "toybox"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], program, 0) == 0)
            return true;
    return false;
}

/* An interpreter goes by its script's name. The table ends every string with a NUL. */
static const char *name_of(struct tree *tree, const struct program_run *run)
{
    const struct profile *profile = tree->view->profile;
    const struct catalog *catalog = &profile->inputs.catalog;
    struct bytes arguments = arguments_of(&profile->processes, run);
    arguments.size += arguments.size != 0;
    struct cursor words = cursor_over(arguments);
    const char *name = file_base_name(cursor_string(&words));
    const char *word = runs_scripts(name) ? cursor_string(&words) : "";
    while (*word == '-' && strcmp(word, "-c") != 0)
        word = cursor_string(&words);
    name = *word && *word != '-' ? file_base_name(word) : name;
    tree->text.size = 0;
    buffer_printf(&tree->text, "%s%s",
                  *name ? name : catalog_text(catalog, catalog->threads.items[run->thread].process_name),
                  run->is_copy ? " (forked)" : "");
    const uint32_t id = string_table_add(&tree->names, buffer_string(&tree->text));
    tree->failed |= tree->names.failed;
    return tree->failed ? "" : tree->names.items[id];
}

/* A run that the filters leave out hands its children on to its own parent. */
static uint32_t place_run(struct tree *tree, uint32_t index, uint32_t parent)
{
    const struct program_run *run = &tree->view->profile->processes.items[index];
    if (!run->is_selected)
        return parent;
    while (tree->commands.items[parent].depth >= MAX_DEPTH)
        parent = tree->commands.items[parent].parent;
    const char *name = name_of(tree, run);
    const uint64_t key = hash_pair(parent, (uintptr_t)name);
    uint32_t id = map_get(&tree->index, key);
    if (!id) {
        id = tree->commands.count;
        const struct command command = {parent, tree->commands.items[parent].depth + 1, name, .longest = run};
        tree->failed |= !VEC_PUSH(&tree->commands, command) || !map_add(&tree->index, key, id);
    }
    if (tree->failed)
        return 0;
    struct command *command = &tree->commands.items[id];
    const struct bytes arguments = arguments_of(&tree->view->profile->processes, run);
    const bool is_whole = arguments.size && !arguments.data[arguments.size - 1];
    const uint64_t list_key = hash_pair(~(uint64_t)id, run->arguments);
    if (is_whole &&
        (!command->argument_lists || interval_length(run->time) > interval_length(command->longest->time)))
        command->longest = run;
    if (is_whole && !map_get(&tree->index, list_key)) {
        command->argument_lists++;
        tree->failed |= !map_add(&tree->index, list_key, 1);
    }
    command->count++;
    command->own.wall += interval_length(run->time);
    command->own.cpu += run->cpu_time;
    return id;
}

/* A running process may be listed before its parent, so this goes up to the first that has its place. */
static void place_with_ancestors(struct tree *tree, uint32_t index)
{
    const struct program_run *runs = tree->view->profile->processes.items;
    uint32_t chain[4 * MAX_DEPTH];
    size_t count = 0;
    uint32_t next = index + 1;
    for (; next && !tree->of_runs[next - 1] && count < COUNT_OF(chain); next = runs[next - 1].parent) {
        chain[count++] = next - 1;
        tree->of_runs[next - 1] = 1;
    }
    for (uint32_t parent = next && tree->of_runs[next - 1] ? tree->of_runs[next - 1] - 1 : 0; count--;) {
        parent = place_run(tree, chain[count], parent);
        tree->of_runs[chain[count]] = parent + 1;
    }
}

static int in_order(const void *left, const void *right, void *context)
{
    const struct command *commands = context;
    const struct command *a = &commands[*(const uint32_t *)left];
    const struct command *b = &commands[*(const uint32_t *)right];
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    const int order =
        COMPARE(b->own.wall + b->own.cpu + b->children.cpu, a->own.wall + a->own.cpu + a->children.cpu);
    return order ? order : COMPARE(a, b);
}

static bool build(struct tree *tree)
{
    const struct process_list *list = &tree->view->profile->processes;
    tree->of_runs = calloc(list->count + 1, sizeof *tree->of_runs);
    tree->order = calloc(list->count + 1, sizeof *tree->order);
    tree->failed = !tree->of_runs || !tree->order || !VEC_EXTEND_TO(&tree->commands, 1);
    for (uint32_t i = 0; i < list->count && !tree->failed; i++)
        place_with_ancestors(tree, i);
    if (tree->failed)
        return false;
    for (size_t id = tree->commands.count; id-- > 1;) {
        const struct command *command = &tree->commands.items[id];
        tree->commands.items[command->parent].children.wall += command->own.wall;
        tree->commands.items[command->parent].children.cpu += command->own.cpu + command->children.cpu;
        tree->order[id - 1] = id;
    }
    qsort_r(tree->order, tree->commands.count - 1, sizeof *tree->order, in_order, tree->commands.items);
    return true;
}

/* The places in `order` of a command's children that are still to be shown. */
struct siblings {
    size_t next;
    size_t end;
    size_t shown;
};

static struct siblings children_of(const struct tree *tree, uint32_t id)
{
    const struct command *commands = tree->commands.items;
    const size_t count = tree->commands.count - 1;
    return (struct siblings){UPPER_BOUND(i, count, commands[tree->order[i]].parent >= id),
                             UPPER_BOUND(i, count, commands[tree->order[i]].parent > id), 0};
}

static const char *command_line(struct tree *tree, const struct command *command)
{
    const struct bytes arguments = arguments_of(&tree->view->profile->processes, command->longest);
    tree->text.size = 0;
    if (!arguments.size)
        return command->name;
    arguments_append(&tree->text, arguments);
    if (command->longest->is_copy)
        buffer_printf(&tree->text, " (forked)");
    return buffer_string(&tree->text);
}

static void add_row(struct tree *tree, struct table *table, const struct command *command)
{
    const uint64_t times[] = {command->own.wall, command->children.wall, command->own.cpu,
                              command->children.cpu};
    char others[64] = "";
    if (command->argument_lists > 1)
        snprintf(others, sizeof others, "  (and %s other argument list%s)",
                 count_text(command->argument_lists - 1).text, plural(command->argument_lists - 1));
    table_count(table, command->count);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        table_text(table, times[i] ? duration_text((double)times[i]).text : "");
    table_cell(table, "%*s%s%s", 2 * (int)(command->depth - 1), "", command_line(tree, command), others);
}

static void open_json(struct tree *tree, struct json *json, const struct command *command)
{
    json_object(json, NULL);
    json_string(json, "name", command->name);
    json_string(json, "command", command_line(tree, command));
    json_uint(json, "count", command->count);
    json_uint(json, "argument_lists", command->argument_lists);
    json_uint(json, "wall_ns", command->own.wall);
    json_uint(json, "cpu_ns", command->own.cpu);
    json_uint(json, "children_wall_ns", command->children.wall);
    json_uint(json, "children_cpu_ns", command->children.cpu);
    json_array(json, "children");
}

/* Goes through the tree, parents first, into `json` or else into `table`. Gives how many rows were left out.
 */
static size_t walk(struct tree *tree, struct json *json, struct table *table)
{
    const size_t most = tree->view->rows ? tree->view->rows : json ? SIZE_MAX : CHILDREN_SHOWN;
    struct siblings levels[MAX_DEPTH + 1] = {children_of(tree, 0)};
    size_t left_out = tree->commands.count - 1;
    for (size_t depth = 1; depth;) {
        struct siblings *level = &levels[depth - 1];
        if (level->next == level->end || level->shown++ == most) {
            depth--;
            for (int i = 0; json && i < 2; i++)
                json_end(json);
            continue;
        }
        const uint32_t id = tree->order[level->next++];
        if (json)
            open_json(tree, json, &tree->commands.items[id]);
        else
            add_row(tree, table, &tree->commands.items[id]);
        left_out--;
        levels[depth++] = children_of(tree, id);
    }
    return left_out;
}

static enum status print_tree(struct tree *tree, struct error *error)
{
    const struct terminal *terminal = tree->view->terminal;
    if (tree->view->is_json) {
        struct json json = {terminal->out, .is_spaced = true};
        json_object(&json, NULL);
        json_array(&json, "processes");
        walk(tree, &json, NULL);
        return STATUS_OK;
    }
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Runs", "Wall", "Children", "CPU", "Children");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Command");
    const size_t left_out = walk(tree, NULL, &table);
    TRY(table_print(&table, terminal, "Processes", error));
    terminal_more(terminal, left_out);
    return STATUS_OK;
}

enum status processes_print(const struct stall_view *view, struct error *error)
{
    struct tree tree = {.view = view};
    const enum status status = build(&tree) ? print_tree(&tree, error) : FAIL_NO_MEMORY(error);
    const bool has_failed = tree.text.failed;
    VEC_FREE(&tree.commands);
    free(tree.of_runs);
    free(tree.order);
    map_free(&tree.index);
    string_table_free(&tree.names);
    buffer_free(&tree.text);
    return has_failed ? FAIL_NO_MEMORY(error) : status;
}
