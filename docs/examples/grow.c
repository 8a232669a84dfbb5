/* Serves 4,000 requests, and grows while it does. docs/grows.md finds the line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))

enum {
    REQUESTS = 4000,
    TABLE_SIZE = 16 << 20,
    BODY_SIZE = 256 << 10,
    HEADERS_SIZE = 3000
};

struct request {
    char *headers;
    char *body;
};

static char *table;

NOT_INLINED static void load_table(void)
{
    table = malloc(TABLE_SIZE);
    if (table)
        memset(table, 1, TABLE_SIZE);
}

NOT_INLINED static void read_request(struct request *request, unsigned number)
{
    request->body = malloc(BODY_SIZE);
    request->headers = malloc(HEADERS_SIZE);
    if (request->body && request->headers) {
        snprintf(request->headers, HEADERS_SIZE, "id: %u", number);
        request->body[0] = table[number];
    }
}

NOT_INLINED static void finish_request(struct request *request)
{
    free(request->body);
}

int main(void)
{
    load_table();
    for (unsigned number = 0; table && number < REQUESTS; number++) {
        struct request request;
        read_request(&request, number); /* NOLINT(clang-analyzer-unix.Malloc): the leak is the point. */
        usleep(200);
        finish_request(&request);
    }
    return 0;
}
