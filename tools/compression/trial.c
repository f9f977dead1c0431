/* Runs the encoder with a candidate profile and records its residuals for train.py. */
static float *errors, *scales;
#define CODEC_TRACE_RESIDUAL(error, scale) (*errors++ = error / 1024.0f, *scales++ = scale / 256.0f)

#include "codec/codec_encoder.c"

/* Initialize `workspace` from `count` samples of `bits` bits, and write CODEC_FEATURES features. */
void prepare_window(codec_workspace *workspace, const int32_t *samples, int count, int bits,
                    int16_t *features) {
    static uint8_t out[2 * PIR_COMPRESSED_MAX_BYTES];
    *workspace = (codec_workspace){.samples = samples, .end = samples + count, .bits = bits};
    workspace->encoder.start = out, workspace->encoder.end = out + sizeof out;
    write_mode(workspace);
    codec_find_beats(workspace);
    codec_select_profile(workspace);
    for (int i = 0; i < CODEC_FEATURES; i++) features[i] = workspace->features[i];
}

/* Encode `count` windows with `profile`. `workspaces` holds PIR_SCRATCH_BYTES per window. Writes
 * each window's size in bits, and each difference's residual and scale in ADC codes. */
void evaluate_profile(char *workspaces, const int32_t *window_indices, int count,
                      const codec_profile *profile, float *sizes, float *errors_out,
                      float *scales_out) {
    errors = errors_out, scales = scales_out;
    for (int i = 0; i < count; i++) {
        codec_workspace *workspace =
            (codec_workspace *)(workspaces + (long)window_indices[i] * PIR_SCRATCH_BYTES);
        reset_encoder(workspace);
        write_differences(workspace, profile);
        sizes[i] = 8 * (workspace->encoder.next - workspace->encoder.start) +
                   __builtin_clz(workspace->encoder.range);
    }
}
