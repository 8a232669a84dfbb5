/* The command layer: prof.c and the cmd_*.c files, which alone print messages and choose exit statuses.
 *
 * A verb describes its options in tables. command_dispatch parses the command line into a zeroed settings
 * structure of the verb's own, writes the help from the same tables, and runs the verb.
 * Options may stand before or after operands. */
#pragma once

#include "base/message.h"
#include "base/vec.h"

#include <stddef.h>
#include <stdio.h>

enum {
    EXIT_USAGE = 2
};

struct number_option {
    uint64_t value;
    bool given;
};

struct text_list {
    const char **items;
    size_t count;
    size_t capacity;
};

/* Each kind names the type of the settings field that it fills. */
enum option_kind {
    OPTION_FLAG,          /* bool */
    OPTION_TEXT,          /* const char * */
    OPTION_OPTIONAL_TEXT, /* const char *: "" for --name, or the value of --name=VALUE */
    OPTION_TEXT_LIST,     /* struct text_list: one item each time that the option is given */
    OPTION_NUMBER,        /* struct number_option */
    OPTION_DURATION,      /* struct number_option, in nanoseconds; typed in seconds or with a unit */
    OPTION_MILLISECONDS,  /* struct number_option; typed as a whole number, or with a unit */
    OPTION_CHOICE,        /* struct number_option: an index into `choices` */
};

/* A table of these ends with one that has no name. */
struct option_spec {
    const char *name; /* without the dashes */
    char letter;      /* or 0 */
    enum option_kind kind;
    size_t field; /* offsetof, in the group's structure */
    const char *value_name;
    const char
        *help; /* one sentence, which the help wraps; NULL for an option that only eprof itself gives */
    uint64_t min;
    uint64_t max;               /* 0 for no bound */
    const char *const *choices; /* ends with NULL */
};

/* Lets verbs share a table. A list of these ends with one that has no options. */
struct option_group {
    const char *title;
    const struct option_spec *options;
    size_t field; /* offsetof the group's structure, in the verb's settings */
};

struct invocation {
    const struct verb *verb;
    const void *settings;
    char *const *operands; /* ends with NULL */
    size_t operand_count;
    char *const *arguments;          /* everything after the verb, as typed; ends with NULL */
    struct text_list forwarded;      /* see forwards_options_of: each option as one word */
    const struct verb *const *verbs; /* the default first; ends with NULL */
    int exit_status;                 /* when the verb leaves it 0, it follows from the returned status */
    struct error error;              /* printed when the verb fails */
};

struct verb {
    const char *name;
    const char *operands; /* for the usage line, such as "[FILE...]" */
    const char *summary;  /* one line, for the list of verbs */
    const char *details;  /* printed as it is after the options: examples, mostly; may be NULL */
    const struct option_group *groups;
    const char *forwards_options_of; /* another verb, whose options this one collects unparsed; or NULL */
    size_t settings_size;
    bool takes_command; /* the first operand ends the options */
    enum status (*run)(struct invocation *invocation);
};

/* Runs the verb that argv names, or prints help. `invocation->verbs` must be set. */
enum status command_dispatch(int argc, const char *const *argv, struct invocation *invocation);
/* Runs another verb, for one that is made of others. `words` starts with its name, and ends with NULL.
 * The caller gets its error, and its exit status if it sets one. */
enum status command_run(const struct verb *verb, const char *const *words, struct invocation *caller);
/* NULL when there is none of that name. */
const struct verb *command_find_verb(const struct verb *const *verbs, const char *name);

void command_print_verbs(const struct verb *const *verbs);
void command_print_help(const struct verb *verb);
