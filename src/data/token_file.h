/* Files of token ids, mapped into memory: .npy, Megatron's .bin with its .idx, and llm.c's .bin.
 * Opening one reads its header, not its tokens. */
#ifndef LK_DATA_TOKEN_FILE_H
#define LK_DATA_TOKEN_FILE_H

#include "data/inputs.h"

/* Where a file's tokens lie, and how each is stored. */
typedef struct lk_token_layout {
    int64_t offset, count;
    int width; /* 1, 2, 4 or 8 bytes */
    bool is_signed, big_endian;
    uint64_t vocabulary_fingerprint; /* of the tokenizer that made them; 0 if unknown */
} lk_token_layout;

typedef struct lk_token_file {
    lk_blob mapped; /* the whole file; its name is borrowed */
    lk_token_layout layout;
} lk_token_file;

/* Call lk_token_file_close afterwards, also on failure. */
lk_status lk_token_file_open(const lk_input *input, lk_token_file *file);
void lk_token_file_close(lk_token_file *file);

/* Maps an open file, which the caller may then close. */
lk_status lk_map_file(int file, const char *name, lk_blob *mapped);

/* Tokens [first, first + count). Refuses an id outside [0, vocabulary). */
lk_status lk_token_file_read(const lk_token_file *file, int64_t first, int64_t count,
                             int64_t vocabulary, int32_t *tokens);

/* Takes the pages that were read out of this process's resident memory. */
void lk_token_file_release_pages(const lk_token_file *file);

bool lk_is_llmc(const char *head, int64_t size);
lk_status lk_llmc_layout(const lk_blob *file, lk_token_layout *layout);
lk_status lk_megatron_layout(const lk_blob *index, const lk_blob *data, lk_token_layout *layout);

#endif
