#include "fuzz/targets.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

bool fuzz_accepted(lk_status status) {
    if (status.code == LK_OK) return true;
    if (status.code != LK_BAD_INPUT) fprintf(stderr, "%s\n", status.message);
    REQUIRE(status.code == LK_BAD_INPUT && strlen(status.message) > 10);
    return false;
}

void fuzz_write(const char *path, const char *bytes, int64_t size) {
    unlink(path); /* some file systems flush a file that is truncated and rewritten */
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    REQUIRE(file >= 0 && lk_write_at(file, path, 0, bytes, size).code == LK_OK);
    close(file);
}

void fuzz_append(lk_buffer *input, const void *bytes, int64_t size) {
    REQUIRE(lk_buffer_append(input, bytes, size));
}

void fuzz_append_text(lk_buffer *input, const char *text) {
    fuzz_append(input, text, (int64_t)strlen(text));
}

void fuzz_append_integer(lk_buffer *input, uint64_t value, int width) {
    for (int i = 0; i < width; i++)
        fuzz_append(input, &(unsigned char){(unsigned char)(value >> 8 * i)}, 1);
}

lk_blob fuzz_next_part(lk_blob *rest) {
    lk_blob part = {rest->name, rest->bytes, (int64_t)strnlen(rest->bytes, (size_t)rest->size)};
    int64_t used = part.size + (part.size < rest->size);
    rest->bytes += used;
    rest->size -= used;
    return part;
}
