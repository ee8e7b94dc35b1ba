#include "fixtures.h"

#include <stdio.h>
#include <string.h>

#include "base/random.h"

#define BEGIN_TEMPLATE                                                                             \
    "`post_processor`:{`type`:`TemplateProcessing`,`single`:[{`SpecialToken`:{`id`:`<s>`}},"       \
    "{`Sequence`:{}}],`special_tokens`:{`<s>`:{`ids`:[263]}}},"
#define SPLIT(fields)                                                                              \
    "`pre_tokenizer`:{`type`:`Sequence`,`pretokenizers`:[{" fields "},"                            \
    "{`type`:`ByteLevel`,`use_regex`:false}]},"
#define SPLIT_ON(regex)                                                                            \
    SPLIT("`type`:`Split`,`behavior`:`Isolated`,`pattern`:{`Regex`:`" regex "`}")

static lk_status encode(fixture *test, const char *text) {
    lk_arena arena = {0};
    int32_t *ids;
    int64_t count = 0;
    lk_status status =
        lk_tokenizer_encode(test->tokenizer, text, (int64_t)strlen(text), &arena, &ids, &count);
    test->notes[0] = '\0';
    for (int64_t i = 0, used = 0; i < count && used < 4000; i++)
        used += snprintf(test->notes + used, 16, i ? " %d" : "%d", ids[i]);
    lk_arena_free(&arena);
    return status;
}

static const char *ids_of(fixture *test, const char *text) {
    assert_ok(encode(test, text));
    return test->notes;
}

static uint64_t use_parts(fixture *test, tokenizer_parts parts) {
    write_tokenizer("tokenizer.json", parts);
    use_tokenizer(test, ".");
    return lk_tokenizer_fingerprint(test->tokenizer);
}

static void check_saved_copy(fixture *test) {
    uint64_t fingerprint = lk_tokenizer_fingerprint(test->tokenizer);
    int count;
    const lk_blob *files = lk_tokenizer_files(test->tokenizer, &count);
    assert_ok(lk_remove_tree("copy"));
    for (int i = 0; i < count; i++)
        write_bytes(lk_path_join("copy", files[i].name).text, files[i].bytes, files[i].size);
    assert_true(lk_folder_has_tokenizer("copy") && lk_is_file("copy/tokenizer_config.json"));
    use_tokenizer(test, "copy");
    assert_int_equal(lk_tokenizer_fingerprint(test->tokenizer), fingerprint);
}

static void bytes_are_their_own_ids(void **state) {
    fixture *test = *state;
    assert_int_equal(lk_tokenizer_vocabulary(test->tokenizer), 257);
    assert_int_equal(lk_tokenizer_end_token(test->tokenizer), 256);
    assert_string_equal(ids_of(test, "é \n<|endoftext|>"), "195 169 32 10 256");
    int64_t size;
    for (int id = 0; id < 256; id++) {
        assert_int_equal((unsigned char)*lk_tokenizer_bytes(test->tokenizer, id, &size), id);
        assert_int_equal(size, 1);
    }
    lk_tokenizer_bytes(test->tokenizer, 257, &size);
    assert_int_equal(size, 0);
    assert_fails(encode(test, "ab\xff"), LK_BAD_INPUT, "offset 2");
    check_saved_copy(test);
}

static void each_part_of_the_pipeline_acts_and_changes_the_fingerprint(void **state) {
    fixture *test = *state;
    const struct {
        tokenizer_parts parts;
        const char *text, *ids;
    } cases[] = {
        {{NULL, NULL, NULL}, "aaab ab\n\nba 111", "258 256 257 10 10 98 97 32 260 49"},
        {{.model = "`ignore_merges`:true,"}, "ba", "261"},
        {{.model = "`merges`:[[`a`,`a`],[`a`,`b`]],"}, "aab", "258 98"},
        {{.root = "`normalizer`:{`type`:`NFC`},"}, "e\xcc\x81", "195 169"},
        {{.root = "`normalizer`:{`type`:`NFKD`},"}, "é²", "101 204 129 50"},
        {{.root = "`pre_tokenizer`:{`type`:`ByteLevel`,`add_prefix_space`:true},"}, "ab", "257"},
        {{.root = SPLIT("`type`:`Digits`,`individual_digits`:true")}, "11\n\n", "49 49 259"},
        {{.root = SPLIT_ON("\\\\p{N}{1,3}")}, "1111", "260 49 49"},
        {{.root = SPLIT("`type`:`Split`,`behavior`:`Removed`,`pattern`:{`String`:`.`}")},
         "a.b",
         "97 98"},
        {{.added = "{`content`:`<a>`},{`content`:`<a>>`},"}, "<a><a>><a", "263 264 60 97"},
        {{.added = "{`content`:`<a>`,`lstrip`:true},"}, "b \n<a> b", "98 263 32 98"},
        {{.added = "{`content`:`<a>`,`rstrip`:true},"}, "b <a> \nb", "98 32 263 98"},
        {{.added = "{`content`:`x`,`single_word`:true,`rstrip`:true},"},
         "ax x .",
         "97 120 32 120 46"},
        {{.root = BEGIN_TEMPLATE, .added = "{`content`:`<s>`},"}, "ab", "263 256"},
    };
    uint64_t fingerprints[sizeof cases / sizeof *cases];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fingerprints[i] = use_parts(test, cases[i].parts);
        assert_string_equal(ids_of(test, cases[i].text), cases[i].ids);
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(fingerprints[i], fingerprints[j]);
        check_saved_copy(test);
    }
}

/* Ids of one tokenizer may all lie within another's vocabulary: only this tells them apart. */
static void the_fingerprint_follows_behaviour_not_spelling(void **state) {
    fixture *test = *state;
    uint64_t bytes = lk_tokenizer_fingerprint(test->tokenizer);
    uint64_t merging = use_parts(test, (tokenizer_parts){0});
    assert_int_not_equal(bytes, merging);
    tokenizer_parts respelt = {
        .root = "`normalizer`:null,`post_processor`:{`type`:`ByteLevel`},",
        .model = "`end_of_word_suffix`:``,`merges`:[[`a`,`b`],[`Ġ`,`ab`],`a a`,`Ċ Ċ`,`1 1`],"};
    assert_int_equal(use_parts(test, respelt), merging);
}

static void the_end_token_comes_from_the_configuration_first(void **state) {
    fixture *test = *state;
    use_parts(test, (tokenizer_parts){.added = "{`content`:`<one>`},{`content`:`<two>`},"});
    assert_int_equal(lk_tokenizer_end_token(test->tokenizer), 262);
    write_json("special_tokens_map.json", "{`eos_token`:{`content`:`<one>`}}");
    use_tokenizer(test, ".");
    assert_int_equal(lk_tokenizer_end_token(test->tokenizer), 263);
    write_json(
        "tokenizer_config.json",
        "\xef\xbb\xbf{`eos_token`:`<two>`,\r\n`model_max_length`:1000000000000000019884624838656}");
    use_tokenizer(test, "tokenizer.json");
    assert_int_equal(lk_tokenizer_end_token(test->tokenizer), 264);
    check_saved_copy(test);
    write_json("tokenizer_config.json", "{`eos_token`:`<three>`}");
    assert_fails(lk_tokenizer_open(".", &(lk_tokenizer *){NULL}), LK_BAD_INPUT, "<three>");
}

static void a_vocabulary_and_its_merges_load_as_a_pair(void **state) {
    fixture *test = *state;
    write_json("tiny-vocab.json", "{`a`:0,`b`:1,`ab`:2,`model`:3,`<|endoftext|>`:4}");
    assert_fails(lk_tokenizer_open("tiny-vocab.json", &(lk_tokenizer *){NULL}), LK_BAD_INPUT,
                 "tiny-merges.txt");
    write_text("tiny-merges.txt", "#version: 0.2\r\na b\r\n\r\n");
    use_tokenizer(test, "tiny-vocab.json");
    assert_string_equal(ids_of(test, "aba<|endoftext|>"), "2 0 4");
    check_saved_copy(test);
    write_text("data.txt", "ab?ab?");
    assert_string_equal(text_of(test, "data.txt"), "abab");
    assert_contains(test->notes, "left out 2 bytes");

    write_json("qwen/vocab.json", "{`1`:0,`11`:1}");
    write_text("qwen/merges.txt", "1 1");
    write_json("qwen/tokenizer_config.json",
               "{`tokenizer_class`:`Qwen2Tokenizer`,`eos_token`:`<e>`,"
               "`added_tokens_decoder`:{`2`:{`content`:`<e>`}}}");
    use_tokenizer(test, "qwen");
    assert_string_equal(ids_of(test, "11<e>"), "0 0 2");
    check_saved_copy(test);
    const char *refused[][2] = {{"{`tokenizer_class`:`BartTokenizer`}", "BartTokenizer"},
                                {"{`add_bos_token`:true}", "add_bos_token"},
                                {"{}", "added_tokens.json"}};
    for (int i = 0; i < 3; i++) {
        write_json("qwen/tokenizer_config.json", refused[i][0]);
        if (i == 2) write_json("qwen/added_tokens.json", "{`<e>`:2}");
        assert_fails(lk_tokenizer_open("qwen", &(lk_tokenizer *){NULL}), LK_BAD_INPUT,
                     refused[i][1]);
    }
}

static void what_is_not_implemented_is_refused_by_name(void **state) {
    fixture *test = *state;
    const struct {
        tokenizer_parts parts;
        const char *named;
    } cases[] = {
        {{.model = "`type`:`Unigram`,"}, "Unigram"},
        {{.model = "`dropout`:0.1,"}, "dropout"},
        {{.model = "`end_of_word_suffix`:`</w>`,"}, "end_of_word_suffix"},
        {{.model = "`byte_fallback`:true,`vocab`:{`a`:0},"}, "byte_fallback"},
        {{.model = "`merges`:[`a b`,`b c`],"}, "merge 2"},
        {{.model = "`vocab`:{`a`:0,`b`:0},"}, "two tokens have the id 0"},
        {{.model = "`vocab`:{`a`:2000000000},"}, "an id from 0 to 4194303"},
        {{.root = "`normalizer`:{`type`:`Lowercase`},"}, "Lowercase"},
        {{.root = "`pre_tokenizer`:{`type`:`Metaspace`},"}, "Metaspace"},
        {{.root = "`pre_tokenizer`:null,"}, "ByteLevel"},
        {{.root = "`post_processor`:{`type`:`RobertaProcessing`},"}, "RobertaProcessing"},
        {{.root = BEGIN_TEMPLATE}, "not in the vocabulary"},
        {{.root = SPLIT("`type`:`Split`,`behavior`:`Contiguous`,`pattern`:{`String`:`.`}")},
         "Contiguous"},
        {{.root = SPLIT_ON("[a[b]]")}, "a class within a class"},
        {{.root = SPLIT_ON("a{1,3}+")}, "a repeated count"},
        {{.root = SPLIT_ON("a*")}, "empty string"},
        {{.root = SPLIT_ON("(a")}, "parenthesis"},
        {{.root = "oops"}, "line 1"},
    };
    lk_tokenizer *tokenizer;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_tokenizer("bad.json", cases[i].parts);
        lk_status status = lk_tokenizer_open("bad.json", &tokenizer);
        assert_fails(status, LK_BAD_INPUT, cases[i].named);
        assert_contains(status.message, "bad.json");
    }
    assert_fails(lk_tokenizer_open("absent", &tokenizer), LK_BAD_INPUT,
                 "absent: no such tokenizer");
    write_text("llama/tokenizer.model", "?");
    assert_fails(lk_tokenizer_open("llama", &tokenizer), LK_BAD_INPUT, "SentencePiece");
    use_parts(test, (tokenizer_parts){.root = SPLIT_ON("(a|aa)+(?=b)")});
    assert_fails(encode(test, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa b"),
                 LK_BAD_INPUT, "backtracks");
}

static void chunks_and_threads_do_not_change_the_tokens(void **state) {
    fixture *test = *state;
    use_parts(test, (tokenizer_parts){
                        .root = BEGIN_TEMPLATE "`normalizer`:{`type`:`NFC`}," SPLIT_ON(
                            " ?\\\\p{L}+|\\\\p{N}{1,3}|[^\\\\s\\\\p{L}\\\\p{N}]+\\\\n*|\\\\s+"),
                        .added = "{`content`:`<s>`,`rstrip`:true},"});
    const char *parts[] = {"a",  "b", " ",         "\n",  "1",
                           "11", ".", "e\xcc\x81", "<s>", "<|endoftext|>"};
    for (uint64_t i = 0; i < 500000; i++) {
        const char *part = parts[i / 20000 % 8 == 7 ? 5 : lk_random_bits(2, i) % 10];
        assert_true(lk_buffer_append(&test->text, part, (int64_t)strlen(part)));
    }
    write_bytes("long.txt", test->text.items, test->text.size);
    lk_arena arena = {0};
    int32_t *whole;
    int64_t count;
    assert_ok(lk_tokenizer_encode(test->tokenizer, test->text.items, test->text.size, &arena,
                                  &whole, &count));
    int32_t *streamed = lk_arena_allocate(&arena, count, 4);
    test->config.sequence_length = count - 1;
    for (test->config.threads = 1; test->config.threads <= 3; test->config.threads += 2) {
        assert_ok(lk_remove_tree(".cache"));
        assert_ok(open_data(test, "long.txt"));
        assert_true(test->tokenizing_reports > 10);
        assert_int_equal(lk_dataset_tokens(test->dataset), count);
        assert_ok(lk_dataset_read(test->dataset, 0, &(lk_sample){0}, streamed));
        assert_true(!memcmp(streamed, whole, 4 * (size_t)count));
    }
    lk_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(bytes_are_their_own_ids),
        data_test(each_part_of_the_pipeline_acts_and_changes_the_fingerprint),
        data_test(the_fingerprint_follows_behaviour_not_spelling),
        data_test(the_end_token_comes_from_the_configuration_first),
        data_test(a_vocabulary_and_its_merges_load_as_a_pair),
        data_test(what_is_not_implemented_is_refused_by_name),
        data_test(chunks_and_threads_do_not_change_the_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
