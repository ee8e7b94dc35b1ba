#include "data/splitter.h"

#include <string.h>

#include "base/integers.h"
#include "data/buffer.h"

enum { MAX_PATTERN_BYTES = 16 << 10 };

/* Unicode's white space. PCRE2's own \s also has U+180E. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"

/* What the two dialects read differently at `at`, or NULL. */
static const char *difference_at(const char *pattern, const char *at, bool in_class) {
    if (at[0] == '\\' && at[1] && strchr("hHKGQEvVcCNu", at[1])) return "this escape";
    if (in_class && (at[0] == '[' || !strncmp(at, "&&", 2))) return "a class within a class";
    if (in_class) return NULL;
    if (at[0] == '}' && at[1] == '+' && at > pattern && strchr("0123456789,", at[-1]))
        return "a repeated count";
    if (!strncmp(at, "{,", 2)) return "a count without a minimum";
    if (!strncmp(at, "(?", 2) && !strchr(":=!<>i", at[2])) return "this kind of group";
    return !strncmp(at, "(*", 2) ? "this kind of group" : NULL;
}

static lk_status translate(const char *pattern, lk_buffer *translated) {
    bool in_class = false;
    for (const char *at = pattern; *at;) {
        const char *difference = difference_at(pattern, at, in_class);
        if (difference)
            return lk_fail(LK_BAD_INPUT, "%s, at offset %d of its pattern, is not supported",
                           difference, (int)(at - pattern));
        const char *replacement = NULL;
        if (!strncmp(at, "\\s", 2)) replacement = in_class ? SPACE : "[" SPACE "]";
        if (!strncmp(at, "\\S", 2) && !in_class) replacement = "[^" SPACE "]";
        int64_t length = at[0] == '\\' && at[1] ? 2 : 1;
        if (!lk_buffer_append(translated, replacement ? replacement : at,
                              replacement ? (int64_t)strlen(replacement) : length))
            return lk_out_of_memory();
        if (*at == '[' || *at == ']') in_class = *at == '[';
        at += length;
    }
    return lk_ok();
}

static lk_status compile(lk_splitter *splitter, const void *pattern, size_t size, uint32_t flags) {
    int error;
    size_t offset;
    splitter->code = pcre2_compile(pattern, size, flags | PCRE2_UTF, &error, &offset, NULL);
    if (!splitter->code) {
        PCRE2_UCHAR cause[200];
        pcre2_get_error_message(error, cause, sizeof cause);
        return lk_fail(LK_BAD_INPUT, "its pattern cannot be used: %s", (const char *)cause);
    }
    uint32_t matches_nothing;
    pcre2_pattern_info(splitter->code, PCRE2_INFO_MATCHEMPTY, &matches_nothing);
    if (matches_nothing)
        return lk_fail(LK_BAD_INPUT, "a pattern that can match the empty string is not supported");
    splitter->compiled_to_machine_code = !pcre2_jit_compile(splitter->code, PCRE2_JIT_COMPLETE);
    return lk_ok();
}

lk_status lk_splitter_compile(lk_splitter *splitter, const char *pattern, bool literal) {
    if (!*pattern || strlen(pattern) > MAX_PATTERN_BYTES)
        return lk_fail(LK_BAD_INPUT, "its pattern must have 1 to %d bytes", MAX_PATTERN_BYTES);
    if (literal) return compile(splitter, pattern, strlen(pattern), PCRE2_LITERAL);
    lk_buffer translated = {0};
    lk_status status = translate(pattern, &translated);
    if (!status.code)
        status = compile(splitter, translated.items, (size_t)translated.size,
                         PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C);
    lk_buffer_free(&translated);
    return status;
}

void lk_splitter_free(lk_splitter *splitter) {
    pcre2_code_free(splitter->code);
    splitter->code = NULL;
}

bool lk_matcher_create(lk_matcher *matcher) {
    *matcher = (lk_matcher){pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL),
                            pcre2_jit_stack_create(32 << 10, 64 << 20, NULL), false};
    if (!matcher->data || !matcher->context) return false;
    pcre2_jit_stack_assign(matcher->context, NULL, matcher->stack); /* NULL without a JIT */
    return true;
}

void lk_matcher_free(lk_matcher *matcher) {
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    pcre2_jit_stack_free(matcher->stack);
}

static void find_match(const lk_splitter *splitter, lk_matcher *matcher, lk_split *split) {
    /* A sound pattern passes over a long run of spaces a few times. */
    int64_t steps = 100000 + 32 * (split->size - split->position);
    pcre2_set_match_limit(matcher->context, (uint32_t)lk_min(steps, UINT32_MAX));
    int found = (splitter->compiled_to_machine_code ? pcre2_jit_match : pcre2_match)(
        splitter->code, (PCRE2_SPTR)split->text, (size_t)split->size, (size_t)split->position,
        PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    const size_t *bounds = pcre2_get_ovector_pointer(matcher->data);
    if (found < 0 ? found != PCRE2_ERROR_NOMATCH : bounds[1] <= bounds[0]) matcher->gave_up = true;
    split->match_start = found < 0 ? split->size : (int64_t)bounds[0];
    split->match_end = found < 0 ? split->size : (int64_t)bounds[1];
}

bool lk_splitter_next(const lk_splitter *splitter, lk_matcher *matcher, lk_split *split,
                      lk_split *piece) {
    while (split->position < split->size) {
        if (split->position == split->match_end) find_match(splitter, matcher, split);
        if (matcher->gave_up) return false;
        bool gap = split->position < split->match_start;
        int64_t start = split->position;
        split->position = gap ? split->match_start : split->match_end;
        *piece = (lk_split){.text = split->text + start, .size = split->position - start};
        if (gap ? splitter->keep_gaps : splitter->keep_matches) return true;
    }
    return false;
}
