#include "data/chunk.h"

#include <inttypes.h>
#include <string.h>

#include "data/json_lines.h"

static lk_status end_document(lk_chunk *chunk, const lk_tokenizer *tokenizer) {
    int32_t end = lk_tokenizer_end_token(tokenizer);
    if (end < 0)
        return lk_fail(LK_BAD_INPUT, "the tokenizer has no token to end a document with; name one "
                                     "as \"eos_token\" in a tokenizer_config.json beside it");
    return lk_buffer_append(&chunk->ids, &end, sizeof end) ? lk_ok() : lk_out_of_memory();
}

static lk_status encode_record(lk_chunk *chunk, const lk_tokenizer *tokenizer, lk_encoder *encoder,
                               const lk_json_line *record, int64_t line) {
    lk_buffer *ids = &chunk->ids;
    const lk_blob *prompt = &record->prompt, *text = &record->text;
    lk_pair pair = {.start = ids->size / 4, .line = line};
    if (prompt->bytes) LK_TRY(lk_encoder_encode(encoder, prompt->bytes, prompt->size, true, ids));
    pair.prompt_length = (int32_t)(ids->size / 4 - pair.start);
    LK_TRY(lk_encoder_encode(encoder, text->bytes, text->size, !prompt->bytes, ids));
    LK_TRY(end_document(chunk, tokenizer));
    if (!prompt->bytes) {
        if (!chunk->document_line) chunk->document_line = line;
        return lk_ok();
    }
    pair.length = (int32_t)(ids->size / 4 - pair.start);
    if (pair.length < 2)
        return lk_fail(LK_BAD_INPUT, "the prompt and the completion are both empty");
    return lk_buffer_append(&chunk->pairs, &pair, sizeof pair) ? lk_ok() : lk_out_of_memory();
}

static lk_status encode_lines(lk_chunk *chunk, const lk_tokenizer *tokenizer, lk_encoder *encoder) {
    char *text = chunk->text.items;
    for (int64_t start = 0, line = chunk->first_line; start < chunk->text.size; line++) {
        const char *newline = memchr(text + start, '\n', (size_t)(chunk->text.size - start));
        int64_t end = newline ? newline - text : chunk->text.size;
        lk_json_line record;
        lk_status status = lk_json_line_parse(text + start, end - start, &record);
        if (!status.code && record.json)
            status = encode_record(chunk, tokenizer, encoder, &record, line);
        json_decref(record.json);
        if (status.code) return lk_explain(status, "%s: line %" PRId64, chunk->input->path, line);
        start = end + 1;
    }
    return lk_ok();
}

static lk_status encode_text(lk_chunk *chunk, const lk_tokenizer *tokenizer, lk_encoder *encoder) {
    chunk->document_line = 1;
    LK_TRY(lk_encoder_encode(encoder, chunk->text.items, chunk->text.size, chunk->begins,
                             &chunk->ids));
    return chunk->ends ? end_document(chunk, tokenizer) : lk_ok();
}

void lk_chunk_encode(lk_chunk *chunk, const lk_tokenizer *tokenizer, lk_encoder *encoder) {
    if (chunk->input->format == LK_FORMAT_JSON_LINES)
        chunk->status = encode_lines(chunk, tokenizer, encoder);
    else
        chunk->status =
            lk_explain(encode_text(chunk, tokenizer, encoder), "%s", chunk->input->path);
}

void lk_chunk_free(lk_chunk *chunk) {
    lk_buffer_free(&chunk->text);
    lk_buffer_free(&chunk->ids);
    lk_buffer_free(&chunk->pairs);
}
