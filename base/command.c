#include "base/command.h"

#include "base/arena.h"
#include "base/macros.h"
#include "base/parse.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>

enum {
    MAX_OPTIONS = 128,
    FIRST_LONG_OPTION = 256
};

const struct verb *command_find_verb(const struct verb *const *verbs, const char *name)
{
    for (const struct verb *const *verb = verbs; *verb; verb++)
        if (strcmp((*verb)->name, name) == 0)
            return *verb;
    return NULL;
}

/* A verb's option tables, flattened for getopt_long. */
struct parser {
    const struct verb *verb;
    const struct option_spec *specs[MAX_OPTIONS];
    void *fields[MAX_OPTIONS]; /* NULL for an option that is forwarded */
    size_t count;
    struct option long_options[MAX_OPTIONS + 2];
    char letters[2 * MAX_OPTIONS + 4];
    bool wants_help;
    struct arena memory;
};

static void parser_add(struct parser *parser, const struct option_spec *spec, void *field)
{
    int argument = spec->kind == OPTION_FLAG ? no_argument : required_argument;
    if (spec->kind == OPTION_OPTIONAL_TEXT)
        argument = optional_argument;
    const int code = spec->letter ? spec->letter : FIRST_LONG_OPTION + (int)parser->count;
    parser->specs[parser->count] = spec;
    parser->fields[parser->count] = field;
    parser->long_options[parser->count++] = (struct option){spec->name, argument, NULL, code};
    if (spec->letter) {
        char *end = strchr(parser->letters, 0);
        end[0] = spec->letter;
        end[1] = argument == required_argument ? ':' : 0;
    }
}

static bool parser_has(const struct parser *parser, const char *name)
{
    for (size_t i = 0; i < parser->count; i++)
        if (strcmp(parser->specs[i]->name, name) == 0)
            return true;
    return false;
}

static void parser_add_verb(struct parser *parser, const struct verb *verb, char *settings)
{
    for (const struct option_group *group = verb->groups; group && group->options; group++)
        for (const struct option_spec *spec = group->options; spec->name && parser->count < MAX_OPTIONS;
             spec++)
            if (!parser_has(parser, spec->name))
                parser_add(parser, spec, settings ? settings + group->field + spec->field : NULL);
}

static void parser_init(struct parser *parser, const struct verb *const *verbs, const struct verb *verb,
                        char *settings)
{
    static const struct option_spec help = {.name = "help", .letter = 'h', .kind = OPTION_FLAG};
    const struct verb *forwarded =
        verb->forwards_options_of ? command_find_verb(verbs, verb->forwards_options_of) : NULL;
    parser->verb = verb;
    snprintf(parser->letters, sizeof parser->letters, "%s:", verb->takes_command ? "+" : "");
    parser_add(parser, &help, &parser->wants_help);
    parser_add_verb(parser, verb, settings);
    if (forwarded)
        parser_add_verb(parser, forwarded, NULL);
}

static enum status parse_choice(const struct option_spec *spec, const char *text, uint64_t *index,
                                struct error *error)
{
    char choices[512] = "";
    for (*index = 0; spec->choices[*index]; ++*index) {
        if (strcmp(spec->choices[*index], text) == 0)
            return STATUS_OK;
        const size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", used ? ", " : "", spec->choices[*index]);
    }
    return FAIL(error, STATUS_USAGE, "--%s cannot be '%s'; choose one of %s", spec->name, text, choices);
}

static bool parse_milliseconds(struct bytes text, uint64_t *value)
{
    if (parse_number(text, value))
        return true;
    if (!parse_time_with_unit(text, value))
        return false;
    *value = *value / NS_PER_MS + (*value % NS_PER_MS != 0);
    return true;
}

static enum status parse_amount(const struct option_spec *spec, const char *text, uint64_t *value,
                                struct error *error)
{
    static const struct amount_kind {
        bool (*parse)(struct bytes, uint64_t *);
        const char *expected;
        const char *unit;
    } number = {parse_number, "a whole number", ""},
      duration = {parse_duration, "a time such as 5, 0.5 or 250ms", " ns"},
      milliseconds = {parse_milliseconds, "whole milliseconds, or a time such as 2s", " ms"};
    const struct amount_kind *kind = spec->kind == OPTION_DURATION       ? &duration
                                     : spec->kind == OPTION_MILLISECONDS ? &milliseconds
                                                                         : &number;
    char name[64];
    if (spec->letter)
        snprintf(name, sizeof name, "-%c (--%s)", spec->letter, spec->name);
    else
        snprintf(name, sizeof name, "--%s", spec->name);
    if (!kind->parse(bytes_of_string(text), value))
        return FAIL(error, STATUS_USAGE, "%s takes %s, not '%s'", name, kind->expected, text);
    const bool too_small = *value < spec->min;
    if (too_small || (spec->max && *value > spec->max))
        return FAIL(error, STATUS_USAGE, "%s must be at %s %" PRIu64 "%s, not %s", name,
                    too_small ? "least" : "most", too_small ? spec->min : spec->max, kind->unit, text);
    return STATUS_OK;
}

static enum status set_option(const struct option_spec *spec, void *field, const char *text,
                              struct error *error)
{
    struct text_list *list = field;
    struct number_option *number = field;
    switch (spec->kind) {
    case OPTION_FLAG:
        *(bool *)field = true;
        return STATUS_OK;
    case OPTION_TEXT:
    case OPTION_OPTIONAL_TEXT:
        *(const char **)field = text;
        return STATUS_OK;
    case OPTION_TEXT_LIST:
        return VEC_PUSH(list, text) ? STATUS_OK : FAIL_NO_MEMORY(error);
    case OPTION_CHOICE:
        number->given = true;
        return parse_choice(spec, text, &number->value, error);
    default:
        number->given = true;
        return parse_amount(spec, text, &number->value, error);
    }
}

static enum status refuse_option(const struct parser *parser, bool lacks_value, const char *word,
                                 struct error *error)
{
    const char letter[] = {'-', (char)optopt, 0};
    const bool is_long = text_starts_with(word, "--") || optopt <= 0 || optopt >= FIRST_LONG_OPTION;
    return FAIL(error, STATUS_USAGE, "%s %s; see `eprof %s --help`", is_long ? word : letter,
                lacks_value ? "needs a value" : "is not an option of this verb", parser->verb->name);
}

static enum status forward_option(struct parser *parser, const struct option_spec *spec, const char *text,
                                  struct invocation *invocation)
{
    const size_t size = strlen(spec->name) + (text ? strlen(text) : 0) + sizeof "--=";
    char *word = arena_alloc(&parser->memory, size);
    if (!word || !VEC_PUSH(&invocation->forwarded, word))
        return FAIL_NO_MEMORY(&invocation->error);
    snprintf(word, size, "--%s%s%s", spec->name, text ? "=" : "", text ? text : "");
    return STATUS_OK;
}

/* argv[0] is the verb. Leaves optind at the first operand. */
static enum status parse_options(struct parser *parser, int argc, char **argv, struct invocation *invocation)
{
    opterr = 0;
    optind = 0;
    for (int code; optarg = NULL,
                   (code = getopt_long(argc, argv, parser->letters, parser->long_options, NULL)) != -1;) {
        size_t index = 0;
        while (index < parser->count && parser->long_options[index].val != code)
            index++;
        if (index == parser->count)
            return refuse_option(parser, code == ':', argv[MIN_OF(optind, argc) - 1], &invocation->error);
        if (parser->fields[index])
            TRY(set_option(parser->specs[index], parser->fields[index], optarg ? optarg : "",
                           &invocation->error));
        else
            TRY(forward_option(parser, parser->specs[index], optarg, invocation));
    }
    return STATUS_OK;
}

static enum status parse_and_run(struct parser *parser, int argc, char **argv, struct invocation *invocation)
{
    TRY(parse_options(parser, argc, argv, invocation));
    if (parser->wants_help) {
        command_print_help(parser->verb);
        return STATUS_OK;
    }
    invocation->operands = argv + optind;
    invocation->operand_count = argc - optind;
    return parser->verb->run(invocation);
}

/* `words` starts with the verb's name or, for the default verb, the program's. */
static enum status run_verb(const struct verb *verb, int count, const char *const *words,
                            struct invocation *invocation)
{
    struct parser parser = {0};
    char *settings = arena_alloc(&parser.memory, verb->settings_size + 1);
    /* getopt_long reorders what it parses, and verbs may want the words as typed. */
    const size_t list_size = (count + 1) * sizeof *words;
    char **reordered = arena_alloc(&parser.memory, list_size);
    char **typed = arena_alloc(&parser.memory, list_size);
    enum status status = STATUS_OK;
    if (settings && reordered && typed) {
        memcpy(reordered, words, list_size);
        memcpy(typed, words, list_size);
        parser_init(&parser, invocation->verbs, verb, settings);
        invocation->verb = verb;
        invocation->settings = settings;
        invocation->arguments = typed + 1;
        status = parse_and_run(&parser, count, reordered, invocation);
    } else {
        status = FAIL_NO_MEMORY(&invocation->error);
    }
    for (size_t i = 0; i < parser.count; i++)
        if (parser.specs[i]->kind == OPTION_TEXT_LIST && parser.fields[i])
            free(((struct text_list *)parser.fields[i])->items);
    VEC_FREE(&invocation->forwarded);
    arena_free(&parser.memory);
    return status;
}

enum status command_run(const struct verb *verb, const char *const *words, struct invocation *caller)
{
    int count = 0;
    while (words[count])
        count++;
    struct invocation invocation = {.verbs = caller->verbs};
    const enum status status = run_verb(verb, count, words, &invocation);
    caller->error = invocation.error;
    if (invocation.exit_status)
        caller->exit_status = invocation.exit_status;
    return status;
}

enum status command_dispatch(int argc, const char *const *argv, struct invocation *invocation)
{
    const char *first = argc > 1 ? argv[1] : "help";
    const bool asks_for_help = !strcmp(first, "help") || !strcmp(first, "--help") || !strcmp(first, "-h");
    if (!strcmp(first, "--version") || !strcmp(first, "version")) {
        puts("eprof " EPROF_VERSION);
        return STATUS_OK;
    }
    if (asks_for_help && argc <= 2) {
        command_print_verbs(invocation->verbs);
        invocation->exit_status = argc > 1 ? 0 : EXIT_USAGE;
        return STATUS_OK;
    }
    if (first[0] == '-' && !asks_for_help)
        return run_verb(invocation->verbs[0], argc, argv, invocation);
    const char *name = asks_for_help ? argv[2] : first;
    const struct verb *verb = command_find_verb(invocation->verbs, name);
    if (!verb)
        return FAIL(&invocation->error, STATUS_USAGE,
                    "'%s' is not a verb; `eprof help` lists them, and `eprof -- %s` profiles a program", name,
                    name);
    if (!asks_for_help)
        return run_verb(verb, argc - 1, argv + 1, invocation);
    command_print_help(verb);
    return STATUS_OK;
}
