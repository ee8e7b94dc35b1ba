#include "store/json_file.h"

#include <iconv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(const lk_blob *blob, const char *mark) {
    return strncmp(blob->bytes, mark, strlen(mark)) == 0;
}

static lk_status convert_utf16(lk_arena *arena, lk_blob *text) {
    size_t left = (size_t)text->size, room = 2 * left;
    char *converted = lk_arena_allocate(arena, (int64_t)room + 1, 1);
    if (!converted) return lk_out_of_memory();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) return lk_fail_errno(LK_BAD_INPUT, "%s: UTF-16", text->name);
    char *from = (char *)text->bytes, *to = converted;
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    if (left > 0)
        return lk_fail(LK_BAD_INPUT, "%s: not valid UTF-16; save it as UTF-8", text->name);
    *text = (lk_blob){text->name, converted, to - converted};
    return lk_ok();
}

lk_status lk_read_unicode_file(lk_arena *arena, const char *path, int64_t limit, lk_blob *text) {
    LK_TRY(lk_read_file(arena, path, limit, text));
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))
        return convert_utf16(arena, text);
    if (starts_with(text, "\xef\xbb\xbf"))
        *text = (lk_blob){text->name, text->bytes + 3, text->size - 3};
    return lk_ok();
}

static lk_status parse_object(const lk_blob *text, json_t **object) {
    json_error_t error;
    json_t *parsed = json_loadb(text->bytes, (size_t)text->size, JSON_REJECT_DUPLICATES, &error);
    if (!parsed)
        return lk_fail(LK_BAD_INPUT, "%s:%d:%d: not valid JSON: %s", text->name, error.line,
                       error.column, error.text);
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return lk_fail(LK_BAD_INPUT, "%s: holds a list instead of an object", text->name);
    }
    *object = parsed;
    return lk_ok();
}

lk_status lk_read_json_object(const char *path, json_t **object) {
    *object = NULL;
    lk_arena arena = {0};
    lk_blob text;
    lk_status status = lk_read_unicode_file(&arena, path, LK_MAX_JSON_FILE, &text);
    if (!status.code) status = parse_object(&text, object);
    lk_arena_free(&arena);
    return status;
}

static bool reads_back(const char *text, const json_t *object) {
    json_t *again = json_loads(text, 0, NULL);
    bool same = json_equal(again, object);
    json_decref(again);
    return same;
}

lk_status lk_json_blob(lk_arena *arena, const char *name, const json_t *object, lk_blob *blob) {
    /* 17 digits always suffice, but spell 1e-5 as 1.0000000000000001e-5. */
    const char *bytes = NULL;
    for (int digits = 15; digits <= 17 && !bytes; digits++) {
        char *text =
            json_dumps(object, JSON_INDENT(2) | JSON_SORT_KEYS | JSON_REAL_PRECISION(digits));
        if (text && reads_back(text, object)) bytes = lk_arena_format(arena, "%s\n", text);
        free(text);
    }
    if (!bytes) return lk_out_of_memory();
    *blob = (lk_blob){name, bytes, (int64_t)strlen(bytes)};
    return lk_ok();
}

const json_t *lk_json_member(const json_t *object, const char *key) {
    const json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}
