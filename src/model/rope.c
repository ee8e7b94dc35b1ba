#include "model/rope.h"

#include "base/elementary.h"

/* Llama 3 slows the waves that are long beside its original context, keeps the short ones, and
 * blends between the two. */
static float stretch(const lk_rope_config *rope, float frequency) {
    double positions = (double)rope->original_positions;
    double low = rope->low_frequency_factor, high = rope->high_frequency_factor;
    float factor = (float)rope->factor;
    float wavelength = 1 / frequency * (float)(2 * lk_pi);
    if (wavelength < (float)(positions / high)) return frequency;
    if (wavelength > (float)(positions / low)) return frequency / factor;
    float kept = (1 / wavelength * (float)positions - (float)low) / (float)(high - low);
    return (1 - kept) * frequency / factor + kept * frequency;
}

void lk_rope_frequencies(const lk_rope_config *rope, int64_t head_size, float *frequencies) {
    double log_theta = lk_log((float)rope->theta);
    for (int64_t i = 0; i < head_size / 2; i++) {
        float exponent = (float)(2 * i) / (float)head_size;
        float frequency = 1 / (float)lk_exp(exponent * log_theta);
        frequencies[i] = rope->factor != 0 ? stretch(rope, frequency) : frequency;
    }
}

void lk_rope_row(const float *frequencies, int64_t head_size, int64_t position, float *row) {
    int64_t half = head_size / 2;
    for (int64_t i = 0; i < half; i++) {
        float angle = (float)position * frequencies[i];
        row[i] = (float)lk_cos(angle);
        row[half + i] = (float)lk_sin(angle);
    }
}
