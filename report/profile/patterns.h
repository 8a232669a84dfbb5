/* Matching the names that a user types, which may hold the wildcards * and ?. */
#pragma once

#include "report/profile/labels.h"

/* Whether `pattern` is the label's text, or its name with or without parameters and a compiler's suffix. */
bool label_matches(const struct label *label, struct bytes pattern);

typedef bool pattern_test(const void *subject, struct bytes pattern);
/* Their subjects are a string, a struct label, and a struct bytes. */
pattern_test text_matches, function_matches, cluster_matches;
/* Of an event's name. "cycles" stands for "cycles:u" and "cpu/cycles/" too, and "sched_switch" for
 * "sched:sched_switch". */
pattern_test event_matches;

/* Whether any comma-separated item passes. It tries each value whole first, since C++ names and event terms
 * hold commas of their own. */
bool any_matches(const struct text_list *list, pattern_test *matches, const void *subject);
